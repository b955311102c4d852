"""Whole studies, from a file to what the report takes: folds, groups, tables, noise, shots and backbones."""

import io

import numpy as np
import polars as pl
import pytest
from studies import SMALL, Project

from qtlbench.pipeline import load_head
from qtlbench.pipeline.report_input import report_input
from qtlbench.sweeps.evaluations import evaluate_missing

TABLE = """
[data]
source = "visits.csv"
label = "outcome"
group = "patient"
folds = 3
[backbone]
model = "none"
[grid]
heads = ["ry"]
qubits = 2
depth = 1
seeds = 2
controls = "twin"
baselines = "logistic"
train_size = [20, "all"]
noise = 0.1
[training]
protocol = "fair"
epochs = 3
[tune]
learning_rate = [0.01, 0.1]
weight_decay = 0.01
[report]
shots = [10, 100000]
"""


@pytest.fixture(scope="module")
def clinic(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("clinic"), np.random.default_rng(0)
    outcome = np.repeat(np.arange(45) % 2, 2)
    marker = pl.Series(1000 * (rng.normal(size=90) + outcome)).scatter([3, 40], None)
    columns = {
        "patient": [f"p{row // 2}" for row in range(90)],
        "marker": marker,
        "age": rng.normal(60, 9, 90),
    }
    pl.DataFrame(columns | {"site": rng.choice(["Leith", "Perth"], 90), "outcome": outcome}).write_csv(
        folder / "visits.csv"
    )
    (folder / "study.toml").write_text(TABLE)
    project = Project(folder).trained()
    evaluate_missing(project.sweep(), project.study().report.shots)
    return project


def test_every_row_is_tested_once_and_a_patient_in_one_fold(clinic):
    given = report_input(clinic.study())
    rows = pl.DataFrame({"group": given.test_groups, "fold": given.test_folds})
    assert (len(rows), rows.n_unique(), rows["group"].n_unique(), rows["fold"].n_unique()) == (90, 45, 45, 3)
    for key, accuracy in given.runs.select("key", "test_accuracy").rows():
        assert (given.probabilities(key).argmax(axis=1) == given.test_labels).mean() == pytest.approx(
            accuracy
        )


def test_there_is_one_row_a_seed_at_each_value_of_the_axes_that_affect_a_head(clinic):
    runs = report_input(clinic.study()).runs
    assert dict(runs["head"].value_counts().rows()) == {"ry": 8, "ry-twin": 4, "logistic": 4}
    assert set(runs["train_size"]) == {20, clinic.sweep().problem.train}


def test_noiseless_heads_are_scored_under_noise_by_the_model_of_each_rows_fold(clinic):
    from qtlbench.sweeps.evaluations import evaluations_of

    given, sweep = report_input(clinic.study()), clinic.sweep()
    exact = given.evaluations.filter(shots=0)
    assert exact.select("head", "noise", "trained_noise").rows() == [("ry", 0.1, 0)] * 4
    vectors, _ = sweep.features.read("test")
    for trained, scored, _ in evaluations_of(sweep, sweep.runs, ()):
        found, weights = given.probabilities(scored.key), sweep.store.weights(trained.key)
        assert np.abs(found - given.probabilities(trained.key)).max() > 1e-3
        last = given.test_folds == 2
        np.testing.assert_allclose(
            found[last], sweep.head(scored, weights, 2).probabilities(vectors[last]), atol=1e-6
        )


def test_many_shots_come_close_to_the_exact_probabilities_and_few_do_not(clinic):
    given, place = report_input(clinic.study()), ["head", "noise", "train_size", "seed"]
    pairs = given.evaluations.filter(pl.col("shots") > 0).join(given.runs, place)
    assert len(pairs) == 16
    for shots, sampled, exact in pairs.select("shots", "key", "key_right").rows():
        error = np.abs(given.probabilities(sampled) - given.probabilities(exact)).max()
        assert (error < 0.01) == (shots > 10)


def test_scores_that_the_sweep_has_not_made_are_named(clinic):
    given = report_input(clinic.study(settings=["report.shots=7"]))
    assert set(given.evaluations["shots"]) == {0}
    assert any("`qtl sweep` has yet to make 8 scores" in note for note in given.notes)


@pytest.mark.parametrize("head", ["ry", "ry-twin", "logistic"])
def test_predict_takes_raw_rows_in_any_order_of_columns(clinic, tmp_path, head):
    (tmp_path / "new.csv").write_text("site,age,marker\nPerth,61,900\nOban,55,\n")
    found = pl.read_csv(io.StringIO(clinic.call("predict", tmp_path / "new.csv", "--head", head)))
    coded = np.array([[900, 61, 1], [np.nan, 55, 2]], np.float32)
    expected = load_head(clinic.folder / clinic.file, head, out=clinic.out).probabilities(coded)
    np.testing.assert_allclose(found.select("p(0)", "p(1)"), expected, atol=1e-6)
    assert np.isfinite(expected).all()


def test_predict_on_the_test_rows_gives_the_stored_out_of_fold_probabilities(clinic):
    options = ["--head", "ry", "--seed", 0, "--set", "grid.noise=0.1", "--set", "grid.train_size=20"]
    found = pl.read_csv(io.StringIO(clinic.call("predict", *options)))
    stored = clinic.runs().filter(head="ry", seed=0, noise=0.1, train_size=20)["test_probabilities"].item()
    np.testing.assert_allclose(found.select("p(0)", "p(1)").to_numpy().ravel(), stored, atol=1e-5)


@pytest.mark.slow
def test_several_backbones_share_one_split_and_one_report(tmp_path):
    from transformers import AutoTokenizer, BertConfig, BertModel

    tokenizer = AutoTokenizer.from_pretrained("google/bert_uncased_L-2_H-128_A-2")
    for name, width in (("narrow", 8), ("wide", 16)):
        sizes = {
            "hidden_size": width,
            "num_hidden_layers": 1,
            "num_attention_heads": 1,
            "intermediate_size": 8,
        }
        BertModel(BertConfig(**sizes)).save_pretrained(tmp_path / name)
        tokenizer.save_pretrained(tmp_path / name)
    rows = [f"film {row} was {['dull', 'fine'][row % 2]},{row % 2}\n" for row in range(60)]
    (tmp_path / "films.csv").write_text("text,label\n" + "".join(rows))
    data = '[data]\nsource = "films.csv"\ntext = "text"\nlabel = "label"\n'
    (tmp_path / "study.toml").write_text(
        data + '[backbone]\nmodel = ["./narrow", "./wide"]\n' + SMALL.replace("2-4", "2")
    )
    project = Project(tmp_path).trained()

    first, second = (sweep.features for sweep in project.study().sweeps())
    assert first.ids("test") == second.ids("test")
    given = report_input(project.study())
    assert {name: backbone.features for name, backbone in given.backbones.items()} == {
        "narrow": 8,
        "wide": 16,
    }
    assert given.runs["backbone"].to_list() == ["narrow"] * 4 + ["wide"] * 4
    assert load_head(tmp_path / "study.toml", backbone="wide", out=project.out).features == 16
    assert "study (wide): 4 of 4 runs done" in project.call("status")


@pytest.mark.slow
def test_a_label_that_only_the_patient_decides_scores_chance_with_groups(tmp_path):
    rng, patient = np.random.default_rng(0), np.repeat(np.arange(100), 4)
    markers = rng.normal(size=(100, 12))[patient] + rng.normal(scale=0.05, size=(400, 12))
    table = pl.DataFrame(markers).with_columns(patient=patient, outcome=patient % 2)
    table.write_csv(tmp_path / "visits.csv")
    data = '[data]\nsource = "visits.csv"\nlabel = "outcome"\nfeatures = "column_*"\nfolds = 3\n'
    rest = '[backbone]\nmodel = "none"\n[grid]\nqubits = 4\ndepth = 2\nseeds = 1\n'

    def aurocs(study, **options):
        (tmp_path / "study.toml").write_text(study)
        return dict(Project(tmp_path).trained(**options).runs(**options).select("head", "test_auroc").rows())

    grouped = aurocs(data + 'group = "patient"\n' + rest)
    assert len(grouped) == 10
    assert grouped == pytest.approx(dict.fromkeys(grouped, 0.5), abs=0.17)  # three standard errors
    assert aurocs(data + rest + "baselines = []", heads="svm")["svm"] > 0.9
