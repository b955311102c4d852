import numpy as np
import pytest
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from qtlbench.heads.preparation import fit_preparation


@pytest.mark.parametrize("seed", range(4))
def test_a_table_is_prepared_as_by_scikit_learn(seed):
    generator = np.random.default_rng(seed)
    table = np.hstack([generator.lognormal(size=(90, 2)), generator.integers(4, size=(90, 2))])
    table[generator.random(table.shape) < 0.1] = np.nan
    known, new = table[:70], table[70:]
    new[0, 2] = 4  # a category that the study never had
    theirs = make_column_transformer(
        (make_pipeline(SimpleImputer(strategy="median"), StandardScaler()), [0, 1]),
        (OneHotEncoder(categories=[np.arange(4.0)] * 2, handle_unknown="ignore"), [2, 3]),
        sparse_threshold=0,
    ).fit(known)
    ours = fit_preparation(known, [0, 0, 4, 4], standardise=True, components=None)
    np.testing.assert_allclose(ours.transform(new), theirs.transform(new), atol=1e-6)


@pytest.mark.parametrize("standardise", [True, False])
def test_what_training_never_saw_counts_for_nothing(standardise):
    known = np.array([[np.nan, 0], [np.nan, 1]])
    assert not fit_preparation(known, [0, 3], standardise, None).transform(np.array([[5.0, 2]])).any()


def test_a_wild_value_in_a_new_row_is_held_in_but_no_training_row_is():
    vectors = np.stack([np.arange(401.0), np.arange(401) == 0], axis=1)
    fitted = fit_preparation(vectors, None, True, None)
    np.testing.assert_allclose(fitted.transform(vectors), StandardScaler().fit_transform(vectors), atol=1e-5)
    np.testing.assert_allclose(fitted.transform(np.array([[-1e9, 1e9]])), [[-10, 20]])


def test_fewer_rows_than_components_leave_the_rest_at_zero():
    vectors = np.random.default_rng(0).normal(size=(3, 8))
    projected = fit_preparation(vectors, None, True, 5).transform(vectors)
    assert projected.shape == (3, 5) and not projected[:, 3:].any()
    assert projected[:, 0].std(ddof=1) == pytest.approx(1)
