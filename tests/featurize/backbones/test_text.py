"""Text backbones against transformers itself, run on one example at a time."""

import json
import shutil
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer

import numpy as np
import pytest
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

from qtlbench.errors import FeatureError, FeaturesMissing
from qtlbench.featurize.backbones.fetch import fetch_backbone, load_encoder
from qtlbench.featurize.backbones.networks import OneDnnLinear
from qtlbench.featurize.backbones.text_encoder import batches_by_length
from qtlbench.featurize.cache.manifest import find_features
from qtlbench.featurize.extract import encode, make_features, prepare, write_shard
from qtlbench.featurize.settings import BackboneSettings, DataSettings
from qtlbench.featurize.unlabelled import encode_new

SINGLES = [("Short.",), ("word " * 3000,), ("A longer sentence, café included.",), ("many words " * 90,)]
PAIRS = [("One.", "Another one here."), ("left " * 40, "right " * 2000), ("Is it so?", "No.")]
SMALL = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 32}


def encoder(model, **options):
    return load_encoder(fetch_backbone(BackboneSettings(model=str(model), **options), "text"))


@torch.inference_mode()
def reference(model, rows, pooling, max_length=512):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    network = transformers.AutoModel.from_pretrained(model).eval()
    network = network.get_encoder() if network.config.is_encoder_decoder else network
    vectors = []
    for row in rows:
        output = network(**tokenizer(*row, truncation=True, max_length=max_length, return_tensors="pt"))
        states = output.last_hidden_state[0]
        vectors.append(
            output.pooler_output[0]
            if pooling == "pooler"
            else states[: 1 if pooling == "cls" else None].mean(0)
        )
    return torch.stack(vectors).numpy()


@pytest.fixture
def save_model(tmp_path, tiny_bert):
    def save(network, **tokenizer):
        network.save_pretrained(tmp_path / "model")
        transformers.AutoTokenizer.from_pretrained(tiny_bert, **tokenizer).save_pretrained(tmp_path / "model")
        return tmp_path / "model"

    torch.manual_seed(0)
    return save


@pytest.fixture
def reviews(reviews_csv):
    return DataSettings(source=str(reviews_csv), text="text", label="label")


@pytest.mark.parametrize("pooling", ["pooler", "cls", "mean"])
def test_vectors_are_those_of_each_example_alone(tiny_bert, pooling):
    for rows in (SINGLES, PAIRS):
        vectors, truncated = encoder(tiny_bert, pooling=pooling).encode(rows)
        np.testing.assert_allclose(vectors, reference(tiny_bert, rows, pooling), atol=2e-5)
        assert truncated == 1


@pytest.mark.parametrize(
    ("kind", "options", "pooling", "length"),
    [
        ("roberta", SMALL | {"max_position_embeddings": 66, "pad_token_id": 0}, "pooler", 65),
        ("electra", SMALL, "cls", 512),
        ("distilbert", {"dim": 16, "n_layers": 1, "n_heads": 2, "hidden_dim": 32}, "cls", 512),
        ("t5", {"d_model": 16, "num_layers": 1, "num_heads": 2, "d_ff": 32}, "mean", 512),
        ("gpt2", {"n_embd": 16, "n_layer": 1, "n_head": 2, "n_positions": 100}, "mean", 100),
    ],
)
def test_other_architectures(save_model, kind, options, pooling, length):
    config = transformers.AutoConfig.for_model(kind, vocab_size=30522, **options)
    folder = save_model(
        transformers.AutoModel.from_config(config), model_input_names=["input_ids", "attention_mask"]
    )
    vectors, _ = encoder(folder, pooling=pooling).encode(SINGLES)
    np.testing.assert_allclose(vectors, reference(folder, SINGLES, pooling, length), atol=2e-5)
    if kind == "gpt2":
        with pytest.raises(FeatureError, match="sees only"):
            encoder(folder, pooling="cls").encode(SINGLES)


def test_a_fine_tuned_classifier_gives_its_own_pooler(save_model):
    folder = save_model(transformers.BertForSequenceClassification(transformers.BertConfig(**SMALL)))
    vectors, _ = encoder(folder, pooling="pooler").encode(PAIRS)
    np.testing.assert_allclose(vectors, reference(folder, PAIRS, "pooler"), atol=2e-5)


def test_weights_that_a_checkpoint_lacks_are_never_used(save_model):
    folder = save_model(transformers.BertForMaskedLM(transformers.BertConfig(**SMALL)))
    assert encoder(folder).encode(SINGLES)[0].shape == (4, 16)
    with pytest.raises(FeatureError, match="no trained pooler"):
        encoder(folder, pooling="pooler")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"num_hidden_layers": 3}))
    with pytest.raises(FeatureError, match="lacks weights"):
        encoder(folder)


def test_a_models_own_code_is_never_run(save_model, tmp_path):
    folder = save_model(transformers.BertModel(transformers.BertConfig(**SMALL)))
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    own = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config", "AutoModel": "own.Model"}}
    (folder / "config.json").write_text(json.dumps(own))
    with pytest.raises(FeatureError, match="code of its own"):
        encoder(folder)
    assert not (tmp_path / "ran").exists()


def test_a_folder_without_a_tokenizer_is_refused(tmp_path):
    transformers.BertModel(transformers.BertConfig(**SMALL)).save_pretrained(tmp_path)
    with pytest.raises(FeatureError, match="no vocabulary"):
        encoder(tmp_path)


@pytest.mark.parametrize(
    ("backbone", "message"),
    [
        ({"model": "resnet18"}, "reads images"),
        ({"model": "/no/such/folder"}, "no config.json"),
        ({"model": "not a name"}, "Could not get the model"),
        ({"max_length": 600}, "takes 512"),
    ],
)
def test_unfit_backbones_are_refused(reviews, tmp_path, tiny_bert, backbone, message):
    with pytest.raises(FeatureError, match=message):
        make_features(reviews, BackboneSettings(**{"model": tiny_bert} | backbone), tmp_path)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.integers(1, 600), min_size=1), st.integers(1, 3000))
def test_batches_cover_every_row_within_the_budget(lengths, budget):
    batches = list(batches_by_length(np.array(lengths), budget))
    assert sorted(np.concatenate(batches)) == list(range(len(lengths)))
    assert all(len(batch) == 1 or len(batch) * max(lengths[i] for i in batch) <= budget for batch in batches)


def test_settings_change_the_key_and_truncation_is_reported(reviews, tmp_path, tiny_bert, capfd):
    made = [
        make_features(reviews, BackboneSettings(model=tiny_bert, **options), tmp_path)
        for options in ({}, {"pooling": "cls"}, {"max_length": 11})
    ]
    assert len({features.key for features in made}) == 3
    assert len(made[0].provenance["revision"]) == 40
    shown = capfd.readouterr()
    assert ("5 of 40 texts were truncated" in shown.out, shown.err) == (True, "")


def test_a_changed_local_model_is_noticed(reviews, save_model, tmp_path):
    config = transformers.BertConfig(**SMALL)
    backbone = BackboneSettings(model=str(save_model(transformers.BertModel(config))))
    first = make_features(reviews, backbone, tmp_path / "out")
    copy = BackboneSettings(model=str(shutil.copytree(backbone.model, tmp_path / "copy")))
    assert make_features(reviews, copy, tmp_path / "out").key == first.key
    save_model(transformers.BertModel(config))
    with pytest.raises(FeaturesMissing, match="has changed"):
        find_features(reviews, backbone, tmp_path / "out")
    with pytest.raises(FeatureError, match="has changed"):
        encode_new(first, texts=["new"])
    second = make_features(reviews, backbone, tmp_path / "out")
    assert second.key != first.key
    assert not np.allclose(second.read("test")[0], first.read("test")[0])


@pytest.mark.parametrize("columns", [{"text": "text", "label": "label"}, {"text": 0, "label": 1}])
def test_new_texts_get_the_stored_vectors(reviews_csv, tmp_path, tiny_bert, columns):
    data = DataSettings(source=str(reviews_csv), **columns)
    features = make_features(data, BackboneSettings(model=tiny_bert), tmp_path / "out")
    texts = [line.split(",")[0] for line in reviews_csv.read_text().splitlines()[1:]]
    (tmp_path / "new.txt").write_text("\n".join(texts) + "\n")
    (tmp_path / "new.jsonl").write_text("\n".join(json.dumps({"text": text}) for text in texts))
    given = [{"path": path} for path in (reviews_csv, tmp_path / "new.txt", tmp_path / "new.jsonl")]
    for new in [*given, {"texts": texts}]:
        ids, vectors = encode_new(features, **new)
        chosen = [ids.index(name) for name in features.ids("test")]
        np.testing.assert_allclose(vectors[chosen], features.read("test")[0], atol=2e-5)


def test_new_pairs(tmp_path, tiny_bert):
    (tmp_path / "pairs.csv").write_text("a,b,y\n" + "".join(f"one {n},two,{n % 2}\n" for n in range(12)))
    data = DataSettings(source=str(tmp_path / "pairs.csv"), text=["a", "b"], label="y")
    features = make_features(data, BackboneSettings(model=tiny_bert), tmp_path / "out")
    (tmp_path / "new.txt").write_text("Yes, it is.\tNo.\n")
    expected = reference(tiny_bert, [("Yes, it is.", "No.")], "mean")
    for new in ({"path": tmp_path / "new.txt"}, {"texts": ["Yes, it is.", "No."]}):
        np.testing.assert_allclose(encode_new(features, **new)[1], expected, atol=2e-5)
    with pytest.raises(FeatureError, match="two texts for each"):
        encode_new(features, texts=["alone"])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_gpu_gives_the_cpus_vectors(tiny_bert):
    on_gpu = encoder(tiny_bert)
    assert on_gpu.device.type == "cuda"
    np.testing.assert_allclose(on_gpu.encode(SINGLES)[0], reference(tiny_bert, SINGLES, "mean"), atol=2e-5)


def alone(encoder, rows):
    return np.concatenate([encoder.encode([row])[0] for row in rows])


def tiny(kind, **options):
    return transformers.AutoModel.from_config(
        transformers.AutoConfig.for_model(kind, vocab_size=30522, **options)
    )


@pytest.mark.parametrize("kind", ["fnet", "convbert"])
def test_a_model_that_sees_padding_gets_none(save_model, kind):
    folder = save_model(tiny(kind, embedding_size=16, **SMALL), model_input_names=["input_ids"])
    np.testing.assert_allclose(
        encoder(folder).encode(SINGLES)[0], reference(folder, SINGLES, "mean"), atol=2e-5
    )
    assert fetch_backbone(BackboneSettings(model=str(folder)), "text").recipe()["padding"] == "none"


@pytest.mark.parametrize("kind", ["siglip", "siglip2"])
def test_siglips_pooler_reads_texts_padded_in_full(save_model, kind):
    towers = {"text_config": SMALL | {"vocab_size": 30522}, "vision_config": SMALL}
    network = transformers.AutoModel.from_config(transformers.AutoConfig.for_model(kind, **towers)).eval()
    folder = save_model(network, model_input_names=["input_ids"])
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(
        [text for (text,) in SINGLES],
        padding="max_length",
        truncation=True,
        max_length=64,
        return_tensors="pt",
    )
    expected = network.text_model(**tokens).pooler_output.detach()
    pooler = encoder(folder, pooling="pooler")
    for vectors in (pooler.encode(SINGLES)[0], alone(pooler, SINGLES)):
        np.testing.assert_allclose(vectors, expected, atol=2e-5)


@pytest.mark.parametrize(
    ("kind", "options"),
    [("clip_text_model", SMALL), ("bloom", {"hidden_size": 16, "n_layer": 1, "n_head": 2})],
)
def test_the_first_token_of_a_causal_model_is_refused(save_model, kind, options):
    folder = save_model(tiny(kind, **options), model_input_names=["input_ids", "attention_mask"])
    assert encoder(folder).encode(SINGLES)[0].std(axis=0).min() > 0
    with pytest.raises(FeatureError, match="sees only itself"):
        encoder(folder, pooling="cls")


def test_a_checkpoint_of_t5s_encoder_alone(save_model):
    config = transformers.T5Config(vocab_size=30522, d_model=16, num_layers=1, num_heads=2, d_ff=32)
    network = transformers.T5EncoderModel(config).eval()
    folder = save_model(network, model_input_names=["input_ids", "attention_mask"])
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(*SINGLES[0], return_tensors="pt")
    expected = network(**tokens).last_hidden_state[0].mean(0).detach()
    np.testing.assert_allclose(encoder(folder).encode(SINGLES)[0][0], expected, atol=2e-5)


@pytest.mark.parametrize("kind", ["DPRQuestionEncoder", "DPRContextEncoder"])
def test_dpr_gives_its_own_vector(save_model, kind):
    network = getattr(transformers, kind)(transformers.DPRConfig(**SMALL)).eval()
    folder = save_model(network)
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(*SINGLES[0], return_tensors="pt")
    expected = network(**tokens).pooler_output[0].detach()
    np.testing.assert_allclose(encoder(folder, pooling="pooler").encode(SINGLES)[0][0], expected, atol=2e-5)
    assert encoder(folder).encode(SINGLES)[0].shape == (4, 16)


def test_a_model_that_cannot_run_is_refused_by_name(save_model):
    folder = save_model(transformers.BertModel(transformers.BertConfig(vocab_size=10, **SMALL)))
    with pytest.raises(FeatureError, match=f"Could not run {folder}"):
        encoder(folder)


def test_a_model_that_gives_one_vector_is_refused(save_model, reviews, tmp_path):
    network = transformers.BertModel(transformers.BertConfig(**SMALL))
    torch.nn.init.zeros_(network.pooler.dense.weight)
    backbone = BackboneSettings(model=str(save_model(network)), pooling="pooler")
    with pytest.raises(FeatureError, match="one and the same vector"):
        make_features(reviews, backbone, tmp_path / "out")


def test_a_model_that_changes_while_it_runs_leaves_no_shard(save_model, reviews, tmp_path):
    config = transformers.BertConfig(**SMALL)
    backbone = BackboneSettings(model=str(save_model(transformers.BertModel(config))))
    extraction = prepare(reviews, backbone, tmp_path / "out", None)
    save_model(transformers.BertModel(config))
    with pytest.raises(FeatureError, match="has changed since"):
        write_shard(extraction, "train-00000")


def test_memory_follows_the_weights_in_float32(save_model):
    network = transformers.BertModel(transformers.BertConfig(**SMALL))
    backbone = fetch_backbone(BackboneSettings(model=str(save_model(network.half()))), "text")
    without = fetch_backbone(BackboneSettings(model="none"), "vector")
    assert backbone.memory() - without.memory() == 1.5 * 4 * network.num_parameters()


@pytest.mark.parametrize("shape", [(5,), (3, 5), (2, 70, 5)])
@pytest.mark.parametrize("bias", [True, False])
def test_a_linear_layer_as_a_convolution(shape, bias):
    linear, states = torch.nn.Linear(5, 4, bias), torch.randn(shape)
    torch.testing.assert_close(OneDnnLinear(linear)(states), linear(states))


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_torch_gives_that_convolution_to_onednn():
    with torch.profiler.profile() as profile, torch.inference_mode():
        OneDnnLinear(torch.nn.Linear(128, 128))(torch.randn(4, 64, 128))
    assert "aten::mkldnn_convolution" in {event.name for event in profile.events()}


@pytest.fixture
def sentence_model(save_model, tmp_path):
    """Saves a model of sentence-transformers with a length of 24 and these later layers."""
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer import modules

    def save(pooling, *layers, kind="bert", **options):
        network = save_model(tiny(kind, **SMALL), model_input_names=["input_ids", "attention_mask"])
        parts = [modules.Transformer(str(network), max_seq_length=24), modules.Pooling(16, **pooling)]
        parts += [getattr(modules, name)(*arguments) for name, *arguments in layers]
        model = SentenceTransformer(modules=parts, device="cpu", **options)
        model.save(str(tmp_path / "sentences"), create_model_card=False)
        return model, tmp_path / "sentences"

    return save


@pytest.mark.parametrize(
    ("pooling", "layers", "options"),
    [
        ({"pooling_mode": "mean"}, [("Normalize",)], {}),
        ({"pooling_mode": "cls"}, [("Dense", 16, 6), ("Normalize",)], {}),
        ({"pooling_mode": "lasttoken"}, [], {"kind": "llama"}),
        (
            {"include_prompt": False},
            [],
            {"prompts": {"topic": "the topic: "}, "default_prompt_name": "topic"},
        ),
    ],
)
def test_sentence_models_give_their_librarys_vectors(sentence_model, pooling, layers, options):
    model, folder = sentence_model(pooling, *layers, **options)
    backbone = fetch_backbone(BackboneSettings(model=str(folder)), "text")
    vectors, truncated = load_encoder(backbone).encode(SINGLES)
    np.testing.assert_allclose(vectors, model.encode([text for (text,) in SINGLES], batch_size=1), atol=2e-5)
    assert (truncated, backbone.stated_dimension()) == (2, vectors.shape[1])


@pytest.mark.slow
def test_minilm_gives_its_own_vectors_and_0_1_0s_features_keep_theirs(reviews, tmp_path):
    from sentence_transformers import SentenceTransformer

    name, rows = (
        "sentence-transformers/all-MiniLM-L6-v2",
        [("one two three four " * 70 + "spam ham " * 60,), ("Hi",)],
    )
    expected = SentenceTransformer(name, device="cpu").encode([text for (text,) in rows])
    features = prepare(reviews, BackboneSettings(model=name, pooling="mean"), tmp_path, None).features
    assert features.key == prepare(reviews, BackboneSettings(model=name), tmp_path, None).features.key
    vectors, truncated = encode(features, rows)
    np.testing.assert_allclose(vectors, expected, atol=2e-5)
    assert truncated == 1
    old = replace(
        features, backbone=BackboneSettings(model=name, revision=features.backbone.revision, pooling="mean")
    )
    np.testing.assert_allclose(encode(old, rows)[0], reference(name, rows, "mean"), atol=2e-5)


def test_a_plain_sentence_model_changes_the_key_only_where_its_length_cuts(save_model, reviews, tmp_path):
    folder = save_model(transformers.BertModel(transformers.BertConfig(**SMALL)))
    (folder / "pooling").mkdir()
    (folder / "pooling/config.json").write_text('{"pooling_mode_mean_tokens": true}')
    parts = [{"path": "", "type": "models.Transformer"}, {"path": "pooling", "type": "models.Pooling"}]
    (folder / "modules.json").write_text(json.dumps(parts))
    for length, stated in ((100, None), (10, "10")):
        (folder / "sentence_bert_config.json").write_text(json.dumps({"max_seq_length": length}))
        features = prepare(reviews, BackboneSettings(model=str(folder)), tmp_path / "out", None).features
        assert (features.provenance["pooling"], features.provenance.get("max_length")) == ("mean", stated)
        assert features.backbone.max_length == length


def test_a_prefix_comes_before_the_first_text(tiny_bert):
    expected = reference(tiny_bert, [("query: " + first, second) for first, second in PAIRS], "mean")
    np.testing.assert_allclose(encoder(tiny_bert, prefix="query: ").encode(PAIRS)[0], expected, atol=2e-5)


def test_a_gated_model_keeps_the_hubs_explanation(monkeypatch):
    explanation = "Access to model a/b is restricted. You must have access to it."

    class Gate(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(403)
            self.send_header("X-Error-Code", "GatedRepo")
            self.send_header("X-Error-Message", explanation)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Gate) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        try:
            with pytest.raises(FeatureError, match=f"(?s){explanation}.*hf auth login"):
                encoder("a/b")
        finally:
            server.shutdown()
