import pytest

from qtlbench.errors import StudyError
from qtlbench.featurize.settings import BackboneSettings, DataSettings, read_backbones


def test_paths_are_taken_from_the_study_file(tmp_path):
    (tmp_path / "model").mkdir()
    (tmp_path / "model" / "config.json").touch()
    sources = [
        DataSettings(source=s).resolved(tmp_path).source for s in ("mrpc", "./mrpc", "hf:a/b", "a.csv")
    ]
    assert sources == ["mrpc", str(tmp_path / "mrpc"), "hf:a/b", str(tmp_path / "a.csv")]
    models = [BackboneSettings(model=m).resolved(tmp_path).model for m in ("model", "./gone", "a/b")]
    assert models == [str(tmp_path / "model"), str(tmp_path / "gone"), "a/b"]


def test_each_listed_backbone_knows_the_others(tmp_path):
    section = {"model": ["a/e5", "b/bert"], "prefix": ["query: ", ""], "max_length": 64}
    first, second = read_backbones(section, tmp_path, "[backbone]")
    assert (first.prefix, second.prefix, second.max_length) == ("query: ", "", 64)
    assert first.others == (BackboneSettings(model="b/bert", prefix="", max_length=64),)
    assert read_backbones({"model": ["a/b"]}, tmp_path, "") == (BackboneSettings(model="a/b"),)
    sized = read_backbones({"model": ["resnet18", "a/vit"], "image_size": 64}, tmp_path, "")
    assert [backbone.image_size for backbone in sized] == [64, None]


@pytest.mark.parametrize(
    ("section", "message"),
    [
        ({"model": []}, "should not be empty"),
        ({"model": ["./a/m", "./b/m"]}, "two backbones of one name"),
        ({"model": ["a", "b"], "pooling": ["cls"]}, "one for each model"),
        ({"model": ["a", 3]}, "model = 3"),
        ({}, "needs the key model"),
    ],
)
def test_a_bad_backbone_section_is_refused(tmp_path, section, message):
    with pytest.raises(StudyError, match=message):
        read_backbones(section, tmp_path, "[backbone]")
