import struct
import zlib

import numpy as np
import pytest
import timm
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file
from torchvision import models, transforms

from qtlbench.errors import FeatureError
from qtlbench.featurize.backbones.fetch import fetch_backbone, load_encoder
from qtlbench.featurize.backbones.pictures import imagenet_crop, open_picture, picture_views
from qtlbench.featurize.cache.manifest import find_features, open_features
from qtlbench.featurize.extract import encode, make_features, prepare, write_shard
from qtlbench.featurize.settings import BackboneSettings, DataSettings
from qtlbench.featurize.unlabelled import encode_new

SMALL_RESNET = BackboneSettings(model="resnet18", image_size=32)
PIXELS = np.random.default_rng(0).integers(0, 256, (6, 9, 3), np.uint8)


def test_resnet18_follows_the_imagenet_recipe(tmp_path, save_pictures):
    paths = sorted(save_pictures(tmp_path, "a", count=2).rglob("*.png"))
    backbone = fetch_backbone(BackboneSettings(model="resnet18"), "image")
    network = models.resnet18().eval()
    network.load_state_dict(load_file(backbone.folder / "model.safetensors"))
    network.fc = torch.nn.Identity()
    normalise = transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    recipe = transforms.Compose(
        [transforms.Resize(256), transforms.CenterCrop(224), transforms.ToTensor(), normalise]
    )
    expected = torch.cat([network(recipe(Image.open(path))[None]) for path in paths]).detach()
    np.testing.assert_allclose(load_encoder(backbone).encode(paths)[0], expected, atol=1e-4)


@pytest.mark.parametrize("kind", ["vit", "resnet"])
def test_hugging_face_image_encoders(tmp_path, save_pictures, kind):
    paths = sorted(save_pictures(tmp_path, "a", count=18).rglob("*.png"))  # more than one batch
    if kind == "vit":
        config = transformers.ViTConfig(
            hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=32
        )
    else:
        config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[16], depths=[1])
    network = transformers.AutoModelForImageClassification.from_config(config).eval()
    processor = transformers.ViTImageProcessor(size={"height": 32, "width": 32})
    network.save_pretrained(tmp_path / "model")
    processor.save_pretrained(tmp_path / "model")

    def encode(pooling, inputs="image"):
        settings = BackboneSettings(model=str(tmp_path / "model"), pooling=pooling)
        return load_encoder(fetch_backbone(settings, inputs)).encode(paths)[0]

    output = network.base_model(**processor(list(map(Image.open, paths)), return_tensors="pt"))
    expected = output.last_hidden_state[:, 0] if kind == "vit" else output.pooler_output.flatten(1)
    np.testing.assert_allclose(encode("cls" if kind == "vit" else "mean"), expected.detach(), atol=1e-5)
    with pytest.raises(FeatureError, match=r"no trained pooler|no class token"):
        encode("pooler" if kind == "vit" else "cls")
    with pytest.raises(FeatureError, match="does not read text"):
        encode("mean", "text")


def test_pictures_are_decoded_as_a_viewer_shows_them(tmp_path):
    def reread(picture, name, **options):
        picture.save(tmp_path / name, **options)
        return np.asarray(open_picture(tmp_path / name))

    colour, grey = Image.fromarray(PIXELS), PIXELS[..., 0]
    turned = Image.Exif()
    turned[0x0112] = 6  # to be shown a quarter turn clockwise
    np.testing.assert_array_equal(reread(colour.rotate(90, expand=True), "a.png", exif=turned), PIXELS)
    np.testing.assert_array_equal(reread(colour.convert("CMYK"), "a.tiff"), PIXELS)
    np.testing.assert_array_equal(reread(colour.convert("RGBA"), "b.png"), PIXELS)
    for levels in (grey, grey.astype(np.uint16) * 257):
        np.testing.assert_array_equal(reread(Image.fromarray(levels), "c.png"), np.dstack([grey] * 3))
    assert (reread(Image.fromarray(np.dstack([PIXELS, 0 * grey])), "d.png") == 255).all()
    assert (reread(Image.new("P", (4, 4)), "e.gif", transparency=0) == 255).all()


@pytest.mark.parametrize("inside", ["data", "."])
def test_outputs_inside_the_image_folder_are_no_class(tmp_path, save_pictures, dealt_from, inside):
    data = DataSettings(source=str(save_pictures(tmp_path, "cat", "dog")))
    features = make_features(data, SMALL_RESNET, tmp_path / inside)
    save_pictures(tmp_path / inside, "reports/study/figures")
    assert find_features(data, SMALL_RESNET, tmp_path / inside) == features
    assert dealt_from(tmp_path).classes == ["cat", "dog"]


def test_broken_images_are_named_together(tmp_path, save_pictures):
    broken = save_pictures(tmp_path / "pets", "cat", "dog") / "dog/2.png"
    Image.open(broken).save(tmp_path / "whole.jpg")
    (tmp_path / "pets/cat/cut.jpg").write_bytes((tmp_path / "whole.jpg").read_bytes()[:-200])
    for content in (broken.read_bytes()[:900], b"<html>Not found</html>", b""):
        broken.write_bytes(content)
        with pytest.raises(FeatureError, match=r"(?s)(?=.*cat/cut\.jpg)(?=.*dog/2\.png).*these 2 images"):
            make_features(DataSettings(source=str(tmp_path / "pets")), SMALL_RESNET, tmp_path / "out")


def test_new_images_get_the_stored_vectors(tmp_path, save_pictures):
    folder = save_pictures(tmp_path / "pets", "cat", "dog")
    features = make_features(DataSettings(source=str(folder)), SMALL_RESNET, tmp_path / "out")
    names, stored = features.ids("test"), features.read("test")[0]
    ids, vectors = encode_new(features, folder)
    np.testing.assert_allclose(vectors[[ids.index(name) for name in names]], stored, atol=1e-4)
    np.testing.assert_allclose(encode_new(features, folder / names[0])[1], stored[:1], atol=1e-4)


def test_the_demos_digits_need_no_download_and_can_be_told_apart(tmp_path):
    data = DataSettings(source="digits", classes=[0, 1, 7], limit=150)
    features = make_features(data, BackboneSettings(model="resnet18"), tmp_path)
    (train, labels), (test, truth) = features.read("train"), features.read("test")
    nearest = np.linalg.norm(test[:, None] - train, axis=2).argmin(1)
    assert (labels[nearest] == truth).mean() > 0.9
    assert features.provenance["image_size"] == "64"


@pytest.mark.parametrize("shape", [(40, 48), (333, 501), (500, 97), (8, 8), (257, 256)])
@pytest.mark.parametrize("size", [64, 224, 75])
def test_the_crop_is_torchvisions(shape, size):
    picture = Image.fromarray(np.random.default_rng(0).integers(0, 256, (*shape, 3), np.uint8))
    theirs = transforms.CenterCrop(size)(transforms.Resize(size * 256 // 224)(picture))
    np.testing.assert_array_equal(imagenet_crop(picture, size), theirs)


@pytest.mark.parametrize("kind", ["vit_mae", "siglip2", "timm"])
def test_other_image_architectures(tmp_path, save_pictures, kind):
    paths = sorted(save_pictures(tmp_path, "a", count=3).rglob("*.png"))
    small = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 32}
    folder, pooling = tmp_path / "model", "mean"
    if kind == "vit_mae":
        config = transformers.ViTMAEConfig(
            image_size=32, decoder_hidden_size=16, decoder_num_hidden_layers=1, **small
        )
        transformers.ViTMAEForPreTraining(config).save_pretrained(folder)
        transformers.ViTImageProcessor(size={"height": 32, "width": 32}).save_pretrained(folder)
        network = transformers.AutoModel.from_pretrained(folder, mask_ratio=0.0)
    elif kind == "siglip2":
        whole = transformers.Siglip2Model(transformers.Siglip2Config(text_config=small, vision_config=small))
        whole.save_pretrained(folder)
        transformers.Siglip2ImageProcessor(max_num_patches=16).save_pretrained(folder)
        network, pooling = whole.vision_model.eval(), "pooler"
    else:
        timm.models.save_for_hf(timm.create_model("test_resnet"), folder, safe_serialization=True)
        network = transformers.AutoModel.from_pretrained(folder)
    processor = transformers.AutoImageProcessor.from_pretrained(folder)
    output = network(**processor(list(map(Image.open, paths)), return_tensors="pt"))
    expected = output.last_hidden_state.mean(1) if kind == "vit_mae" else output.pooler_output
    encoder = load_encoder(fetch_backbone(BackboneSettings(model=str(folder), pooling=pooling), "image"))
    np.testing.assert_allclose(encoder.encode(paths)[0], expected.detach(), atol=1e-5)


@pytest.mark.parametrize(
    ("lowest", "highest", "kind", "levels"),
    [
        (0, 4095, np.uint16, (0, 4095)),
        (3, 900, np.uint16, (0, 1023)),
        (30_000, 30_400, np.uint16, (30_000, 30_511)),
        (-1000, 3000, np.int32, (-1000, 3095)),
        (0, 250, np.float32, (0, 256)),
        (0, 60_000, np.uint16, None),
        (0, 1, np.float32, None),
    ],
)
def test_deep_images_use_the_range_of_the_data(tmp_path, lowest, highest, kind, levels):
    ramp = np.linspace(lowest, highest, 1024).reshape(32, 32)
    paths = [tmp_path / "whole.tiff", tmp_path / "dark.tiff"]
    for path, values in zip(paths, (ramp, lowest + (ramp - lowest) / 4), strict=True):
        Image.fromarray(values.astype(kind)).save(path)
    assert picture_views(paths, None)[1] == levels
    whole, dark = (np.asarray(open_picture(path, levels)) for path in paths)
    assert len(np.unique(whole)) > 128
    assert dark.max() == pytest.approx(whole.max() / 4, abs=1.5)


def test_new_deep_images_are_scaled_as_the_stored_ones(tmp_path):
    for number, values in enumerate(np.random.default_rng(0).integers(0, 512, (8, 32, 32), np.uint16)):
        (folder := tmp_path / "scans" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(values * (1 + 7 * (number % 2))).save(folder / f"{number}.png")
    features = open_features(
        make_features(DataSettings(source=str(tmp_path / "scans")), SMALL_RESNET, tmp_path).folder
    )
    assert features.provenance["levels"] == "0 to 4095"
    vectors, _ = encode(features, [tmp_path / "scans" / features.ids("test")[0]])
    np.testing.assert_allclose(vectors, features.read("test")[0][:1], atol=1e-4)


def test_12_bits_in_16_bit_colour_are_refused(tmp_path):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header, pixel = struct.pack(">IIBBBBB", 1, 1, 16, 2, 0, 0, 0), b"\0" + b"\x0f\xff" * 3
    parts = chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(pixel)) + chunk(b"IEND", b"")
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + parts)
    with pytest.raises(FeatureError, match="16-bit colour"):
        picture_views([tmp_path / "a.png"], None)


def test_an_image_that_changes_before_it_is_encoded_is_not_cached(tmp_path, save_pictures):
    folder = save_pictures(tmp_path / "pets", "cat", "dog")
    extraction = prepare(DataSettings(source=str(folder)), SMALL_RESNET, tmp_path / "out", None)
    Image.fromarray(PIXELS).save(extraction.rows["train-00000"][0].example.content)
    with pytest.raises(FeatureError, match="has changed since"):
        write_shard(extraction, "train-00000")
    assert "train-00000" in extraction.missing_shards()
