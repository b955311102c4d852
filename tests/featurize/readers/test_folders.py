"""Folders of images or of texts, and arrays of images."""

import numpy as np
import pytest
from PIL import Image

from qtlbench.errors import FeatureError


@pytest.mark.parametrize("name", ["val", "valid", "dev", "Validation"])
def test_split_folders(tmp_path, save_pictures, dealt_from, name):
    save_pictures(tmp_path, "train/cat", "train/dog", f"{name}/Cat", f"{name}/dog")
    dealt = dealt_from(tmp_path)
    assert (dealt.classes, dealt.counts("validation")) == (["Cat", "dog"], [4, 4])
    assert all(row.example.id.startswith("train/") for row in dealt.rows["test"])


def test_clutter_is_no_class_and_a_train_may_be_one(tmp_path, save_pictures, dealt_from):
    save_pictures(tmp_path, "car", "train", ".ipynb_checkpoints", "__MACOSX/car")
    for name in (".DS_Store", "car/._0.png", "car/Thumbs.db", "car/notes.txt"):
        (tmp_path / name).write_text("clutter")
    (tmp_path / "car/0.png").rename(tmp_path / "car/0.PNG")
    (tmp_path / "car/loop").symlink_to(tmp_path)
    dealt = dealt_from(tmp_path)
    assert (dealt.classes, sum(map(len, dealt.rows.values()))) == (["car", "train"], 8)
    assert "Passed over what is not an image in a class's folder: car/notes.txt." in dealt.notes


def test_unusable_folders_are_refused(tmp_path, save_pictures, dealt_from):
    with pytest.raises(FeatureError, match="only one class"):
        dealt_from(save_pictures(tmp_path / "one", "cat"))
    with pytest.raises(FeatureError, match="no images in subfolders"):
        dealt_from(tmp_path / "one/cat")
    (save_pictures(tmp_path / "two", "train/cat", "train/dog") / "test").mkdir()
    with pytest.raises(FeatureError, match="test is empty"):
        dealt_from(tmp_path / "two")
    with pytest.raises(FeatureError, match="beside them, examples in extra"):
        dealt_from(save_pictures(tmp_path / "two", "extra"))


def every(partition):
    return {row.example.id: row.example for rows in partition.rows.values() for row in rows}


def test_folders_side_by_side_are_not_merged(tmp_path, save_pictures, dealt_from):
    save_pictures(tmp_path, "Turkey", "turkey", "other")
    with pytest.raises(FeatureError, match="'Turkey' and 'turkey' may be one class or several"):
        dealt_from(tmp_path)
    assert dealt_from(tmp_path, classes=["turkey", "Turkey"]).counts("test") == [1, 1]


def test_a_copy_of_a_splits_folder_is_asked_about(tmp_path, save_pictures, dealt_from):
    with pytest.raises(FeatureError, match="train or train - Copy"):
        dealt_from(save_pictures(tmp_path, "train/a", "train/b", "train - Copy/a"))


def test_a_group_is_a_pattern_on_the_path(tmp_path, save_pictures, dealt_from):
    save_pictures(tmp_path, *(f"{'ab'[n % 2]}/patient{n}" for n in range(10)), count=2)
    partition = dealt_from(tmp_path, group=r"patient(\d+)")
    assert every(partition)["b/patient7/1.png"].group == "7"
    assert sum(len({row.example.group for row in rows}) for rows in partition.rows.values()) == 10
    with pytest.raises(FeatureError, match=r"finds nothing in a/patient0/0\.png"):
        dealt_from(tmp_path, group="subject(.)")
    with pytest.raises(FeatureError, match="must be a regular expression"):
        dealt_from(tmp_path, group="*.png")


def test_a_folder_of_texts_for_each_class(tmp_path, dealt_from):
    for n in range(12):
        file = tmp_path / ["neg", "pos"][n % 2] / f"{n}.txt"
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(f"Café {n},\r\nsecond line\r\n".encode("utf-16" if n == 3 else "utf-8") * bool(n))
    partition = dealt_from(tmp_path)
    assert every(partition)["pos/3.txt"][1:3] == (("Café 3,\nsecond line",), "pos")
    assert "Dropped 1 row with an empty text: neg/0.txt." in partition.notes


def medmnist(path, shape, labels=1):
    rng = np.random.default_rng(0)
    arrays = {
        f"{split}_images": rng.integers(0, 256, (8, *shape), np.uint8) for split in ("train", "val", "test")
    }
    classes = np.repeat(np.arange(8)[:, None] % 2, labels, axis=1)
    np.savez(path, **arrays, **{name.replace("images", "labels"): classes for name in arrays})
    return arrays


@pytest.mark.parametrize("shape", [(28, 28), (28, 28, 3)])
def test_medmnist(tmp_path, dealt_from, shape):
    pixels = medmnist(tmp_path / "a.npz", shape)["val_images"][3]
    example = dealt_from(tmp_path / "a.npz").rows["validation"][3].example
    with Image.open(example.content) as image:
        np.testing.assert_array_equal(image, pixels)
    assert (example.id, example.label) == ("validation:3", "1")
    flat = dealt_from(tmp_path / "a.npz", vectors=True).rows["validation"][3].example.content
    np.testing.assert_array_equal(flat, pixels.ravel())


@pytest.mark.parametrize(
    ("shape", "labels", "name"), [((8, 8, 8), 1, "Volumes"), ((8, 8), 14, "Multi-label")]
)
def test_what_cannot_be_read_is_refused_by_its_name(tmp_path, dealt_from, shape, labels, name):
    medmnist(tmp_path / "a.npz", shape, labels)
    with pytest.raises(FeatureError, match=name):
        dealt_from(tmp_path / "a.npz")
