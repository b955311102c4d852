"""What a head does to raw features before its first layer: code a table, standardise, project."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import nn

_CHUNK = 2**21  # values at a time, so that float64 never holds a whole data set
_NUMERIC = -1
_LEAST_LIMIT = 10  # standard deviations


class Preparation(nn.Module):
    """Fixed steps in float64, each skipped while its buffers are None. scikit-learn fits them; they are
    kept as plain arrays, so that a stored head holds no pickle."""

    column: torch.Tensor | None  # of a table: the column that each coded number comes from,
    category: torch.Tensor  # the category that it marks, or _NUMERIC,
    fill: torch.Tensor  # and what stands in for a missing number
    mean: torch.Tensor | None
    gain: torch.Tensor  # 1 / spread; 0 where the training rows are constant, since nothing is known there
    limit: torch.Tensor  # a nearly constant column can put a new row thousands of deviations out
    centre: torch.Tensor | None
    projection: torch.Tensor

    def __init__(self) -> None:
        super().__init__()
        for name in ("column", "category", "fill", "mean", "gain", "limit", "centre", "projection"):
            self.register_buffer(name, None)
        self.register_load_state_dict_pre_hook(_make_room)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.column is not None:
            x = x[..., self.column].double()
            x = torch.where(self.category == _NUMERIC, x.where(~x.isnan(), self.fill), x == self.category)
        if self.mean is not None:
            x = ((x.double() - self.mean) * self.gain).clamp(-self.limit, self.limit)
        if self.centre is not None:
            x = (x.double() - self.centre) @ self.projection.double()
        return x

    def transform(self, vectors: np.ndarray, dtype: type = np.float32) -> np.ndarray:
        chunks = np.array_split(vectors, vectors.size // _CHUNK + 1)
        return np.concatenate([self(torch.tensor(chunk)).numpy().astype(dtype) for chunk in chunks])


def _make_room(module: Preparation, state: Mapping[str, torch.Tensor], prefix: str, *_: Any) -> None:
    """A fresh head does not know which steps a trained one has."""
    for name, value in state.items():
        if name.startswith(prefix):
            setattr(module, name.removeprefix(prefix), torch.empty_like(value))


def fit_preparation(
    vectors: np.ndarray, categories: Sequence[int] | None, standardise: bool, components: int | None
) -> Preparation:
    """`vectors` are the training rows, and nothing else."""
    fitted = Preparation()
    numeric = np.ones(vectors.shape[1], bool)
    if categories:
        _fit_coding(fitted, vectors, np.asarray(categories))
        numeric = fitted.category.numpy() == _NUMERIC
    if categories or standardise:
        _fit_scaling(fitted, vectors, numeric & standardise)
    if components:
        _fit_projection(fitted, fitted.transform(vectors, np.float64), components)
    return fitted


def _fit_coding(fitted: Preparation, vectors: np.ndarray, categories: np.ndarray) -> None:
    """A missing or unseen category is marked by none of its column's numbers."""
    from sklearn.impute import SimpleImputer

    medians = SimpleImputer(strategy="median", keep_empty_features=True).fit(vectors).statistics_
    column = np.repeat(np.arange(len(categories)), np.maximum(categories, 1))
    fitted.column, fitted.fill = torch.tensor(column), torch.tensor(medians[column], dtype=torch.float64)
    fitted.category = torch.tensor([code for count in categories for code in range(count) or [_NUMERIC]])


def _fit_scaling(fitted: Preparation, vectors: np.ndarray, scaled: np.ndarray) -> None:
    from sklearn.preprocessing import StandardScaler

    scaler, low, high = StandardScaler(), np.full(len(scaled), np.inf), np.full(len(scaled), -np.inf)
    for chunk in np.array_split(vectors, min(len(vectors) * len(scaled) // _CHUNK + 1, len(vectors))):
        coded = fitted.transform(chunk, np.float64)
        scaler.partial_fit(coded)
        low, high = np.minimum(low, coded.min(axis=0)), np.maximum(high, coded.max(axis=0))
    fitted.mean = torch.tensor(np.where(scaled, scaler.mean_, 0))
    fitted.gain = torch.tensor((low < high) / np.where(scaled, scaler.scale_, 1))
    farthest = np.maximum(high - scaler.mean_, scaler.mean_ - low) / scaler.scale_
    fitted.limit = torch.tensor(np.where(scaled, np.maximum(farthest, _LEAST_LIMIT), np.inf))


def _fit_projection(fitted: Preparation, vectors: np.ndarray, components: int) -> None:
    """One factor gives the first component a spread of 1, so that as angles they seldom wrap around."""
    from sklearn.decomposition import PCA

    centre = vectors.mean(axis=0)
    vectors -= centre
    projection = np.zeros((vectors.shape[1], components))
    if vectors.any():
        solver = "covariance_eigh" if len(vectors) > vectors.shape[1] else "full"
        pca = PCA(min(components, *vectors.shape), svd_solver=solver).fit(vectors)
        projection[:, : pca.n_components_] = pca.components_.T / np.sqrt(pca.explained_variance_[0])
    fitted.centre, fitted.projection = torch.tensor(centre), torch.tensor(projection)
