"""Examples that a backbone cannot tell apart are copies, and data without them keeps its key."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from qtlbench.errors import FeatureError
from qtlbench.featurize.backbones.fetch import fetch_backbone, load_encoder
from qtlbench.featurize.backbones.tokens import light_tokenizer
from qtlbench.featurize.extract import prepare
from qtlbench.featurize.settings import BackboneSettings, DataSettings, read_backbones

RESNET = BackboneSettings(model="resnet18", image_size=32)


def groups_by_id(extraction):
    rows = [row for shard in extraction.rows.values() for row in shard]
    return dict(zip((row.example.id for row in rows), extraction.layout.groups, strict=True))


@pytest.fixture
def texts(tmp_path):
    def save(rows):
        lines = (json.dumps({"text": text, "label": label}) for text, label in rows)
        (tmp_path / "texts.jsonl").write_text("\n".join(lines))
        return DataSettings(source=str(tmp_path / "texts.jsonl"), text="text", label="label")

    return save


@pytest.mark.parametrize(
    ("spellings", "options"),
    [
        (["well, {} it is!", "well , {} it is !"], {}),
        (["café {}", "cafe {}"], {}),
        (["{} \N{PILE OF POO}", "{} \N{ROCKET}"], {}),
        (["{} and so on and so on, good", "{} and so on and so on, bad"], {"max_length": 8}),
    ],
)
def test_texts_with_the_same_tokens_are_copies(texts, tmp_path, tiny_bert, spellings, options):
    data = texts([(spelling.format(n), n % 2) for n in range(30) for spelling in spellings])
    extraction = prepare(data, BackboneSettings(model=tiny_bert, **options), tmp_path, None)
    groups = groups_by_id(extraction)
    assert len(set(groups.values())) == 30
    assert all(groups[str(n)] == groups[str(n + 1)] for n in range(1, 60, 2))
    assert len(set(zip(extraction.layout.groups, extraction.layout.roles[0], strict=True))) == 30


def test_the_light_tokenizer_gives_the_encoders_tokens(tiny_bert, tmp_path):
    rows = [("Café, 世界 \N{ROCKET} [SEP] un-believable!", "x " * 600), ("A", "b\N{SOFT HYPHEN}c")]
    backbone = fetch_backbone(BackboneSettings(model=tiny_bert), "pair")
    encoder = load_encoder(backbone)
    encoder.tokenizer.save_pretrained(tmp_path)
    for folder in (backbone.folder, tmp_path):  # from vocab.txt, and from tokenizer.json
        found = light_tokenizer(folder, 512).encode_batch(rows)
        assert [encoding.ids for encoding in found] == encoder.tokenise(rows)[0]["input_ids"]


def test_a_tokenizer_that_only_transformers_builds(texts, tmp_path, tiny_bert):
    folder = shutil.copytree(fetch_backbone(BackboneSettings(model=tiny_bert), "text").folder, tmp_path / "m")
    (folder / "tokenizer_config.json").write_text('{"tokenizer_class": "DistilBertTokenizer"}')
    assert light_tokenizer(folder, 512) is None
    data = texts([(f"{n}{space}!", n % 2) for n in range(20) for space in ("", " ")])
    assert len(set(prepare(data, BackboneSettings(model=str(folder)), tmp_path, None).layout.groups)) == 20


def test_texts_of_unknown_characters_are_refused(texts, tmp_path, tiny_bert):
    data = texts([(" ".join(chr(0x1F600 + n) * (1 + n % 9)), n % 2) for n in range(40)])
    with pytest.raises(FeatureError, match=r"knows no word of any text.*do not vary"):
        prepare(data, BackboneSettings(model=tiny_bert), tmp_path, None)


def test_listed_backbones_share_one_split(texts, tmp_path, tiny_bert):
    cased = shutil.copytree(fetch_backbone(BackboneSettings(model=tiny_bert), "text").folder, tmp_path / "m")
    (cased / "tokenizer_config.json").write_text('{"do_lower_case": false}')
    # Only the uncased model confuses the first two, and only the cased one the last two.
    spellings = ("{} cafe", "{} café", "{} thé")
    data = texts([(spelling.format(n), n % 2) for n in range(20) for spelling in spellings])
    backbones = read_backbones({"model": [tiny_bert, str(cased)]}, tmp_path, "")
    first, second = (prepare(data, backbone, tmp_path / "out", None) for backbone in backbones)
    assert (first.features.key != second.features.key, len(set(first.layout.groups))) == (True, 20)
    assert list(groups_by_id(first).items()) == list(groups_by_id(second).items())
    assert len(set(prepare(data, BackboneSettings(model=tiny_bert), tmp_path, None).layout.groups)) == 40


def test_images_with_the_same_pixels_are_copies(tmp_path, save_pictures):
    folder = save_pictures(tmp_path / "pets", "cat", "dog")
    picture = Image.open(folder / "cat/0.png")
    picture.save(folder / "cat/a.jpg")
    picture.save(folder / "cat/b.jpg", comment="mine")
    picture.convert("RGBA").save(folder / "cat/c.tiff")
    picture.putpixel((0, 0), (1, 2, 3))  # outside the crop
    picture.save(folder / "cat/d.png")
    groups = groups_by_id(prepare(DataSettings(source=str(folder)), RESNET, tmp_path / "out", None))
    assert groups["cat/a.jpg"] == groups["cat/b.jpg"] != groups["cat/0.png"]
    assert groups["cat/c.tiff"] == groups["cat/d.png"] == groups["cat/0.png"]
    assert len(set(groups.values())) == 9


def test_texts_and_images_keep_the_keys_of_0_1_0(texts, tmp_path, tiny_bert):
    data = texts([(f"Text {n % 50}" + " " * (n % 2) + " here", n % 50 % 3) for n in range(80)])
    revision = "30b0a37ccaaa32f332884b96992754e246e48c5f"
    assert (
        prepare(data, BackboneSettings(model=tiny_bert, revision=revision), tmp_path, None).features.key
        == "f6c05594dbbd9df9"
    )
    for number in range(20):
        (folder := tmp_path / "images" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        (folder / f"{number}.pgm").write_bytes(b"P5 4 4 255\n" + np.full(16, number % 16, np.uint8).tobytes())
    resnet = RESNET.model_copy(update={"revision": "bbd144b3e5565108aad885f145491d11bc6ce807"})
    assert (
        prepare(DataSettings(source=str(tmp_path / "images")), resnet, tmp_path, None).features.key
        == "ec22303a19964214"
    )
