"""Diffusion coordinates for a cloud that may come in several pieces."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from identframe.numerics.manifolds.diffusion import (
    Eigenbasis,
    Extension,
    connected_pieces,
)
from identframe.numerics.manifolds.dimension import Estimate, estimate_dimension
from identframe.numerics.subspaces import signs
from identframe_plugins.dmaps.charts import Chart, best_chart

#: More pieces than this are the lines of a grid or a sweep, not separate behaviours.
MOST_PIECES = 5


@dataclass(frozen=True)
class Piece:
    """One connected part of the cloud, brought to total variance 1 by `size`."""

    points: np.ndarray
    size: float
    estimate: Estimate


def survey(
    points: np.ndarray, parameters: np.ndarray | None, resolution: float
) -> list[Piece]:
    """The cloud's pieces, largest first, each with its dimension."""
    labels = connected_pieces(points) if points.shape[1] else np.zeros(len(points), int)
    if labels.max() >= MOST_PIECES:
        labels[:] = 0
    pieces = []
    for label in range(labels.max() + 1):
        inside = labels == label
        size = float(np.sqrt(points[inside].var(axis=0).sum())) or 1.0
        estimate = estimate_dimension(
            (points[inside] - points[inside].mean(axis=0)) / size,
            None if parameters is None else parameters[inside],
            resolution=resolution,
        )
        pieces.append(Piece(points[inside], size, estimate))
    return pieces


def overall(pieces: list[Piece]) -> Estimate:
    """The estimate that speaks for the cloud: that of its piece of highest dimension."""
    estimates = (piece.estimate for piece in pieces)
    return max(estimates, key=lambda each: (each.dimension, each.resolved))


@dataclass(frozen=True)
class Atlas:
    """Coordinates at any point, from the chart of the piece that is nearest.

    Each piece has coordinates of its own, so the step between two is in none of them.
    They are laid end to end along the first, which keeps the whole one-to-one.
    """

    points: tuple[np.ndarray, ...]
    sizes: np.ndarray
    extensions: tuple[Extension, ...]

    @classmethod
    def fit(
        cls,
        pieces: list[Piece],
        dimension: int | None,
        kernels: Callable[[Piece], Iterable[Eigenbasis]],
    ) -> tuple[Self, list[Chart]]:
        """Chart each piece, with exactly `dimension` coordinates if that is given."""
        charts = [
            best_chart(
                piece.points / piece.size,
                kernels(piece),
                dimension or max(piece.estimate.dimension, 1),
                noise=piece.estimate.unexplained,
                may_add=dimension is None,
            )
            for piece in pieces
        ]
        width = max(len(chart.chosen) for chart in charts)
        extensions: list[Extension] = []
        end = 0.0
        for piece, chart in zip(pieces, charts, strict=True):
            matrix, offset = _normalisation(piece.points, chart, width)
            first = chart.basis.vectors @ matrix[:, 0] + offset[0]
            shift = end + 1 - first.min() if extensions else 0.0
            end, offset[0] = first.max() + shift, offset[0] + shift
            extensions.append(chart.basis.extension.combined(matrix, offset))
        sizes = np.array([piece.size for piece in pieces])
        return cls(tuple(p.points for p in pieces), sizes, tuple(extensions)), charts

    def piece(self, points: np.ndarray) -> np.ndarray:
        """The number of the piece that each point is nearest to."""
        from scipy.spatial import KDTree

        if len(self.points) == 1:
            return np.zeros(len(points), int)
        return np.argmin(
            [KDTree(each).query(points)[0] for each in self.points], axis=0
        )

    def __call__(self, points: np.ndarray) -> np.ndarray:
        width = self.extensions[0].weights.shape[1] - 1
        coordinates = np.full((len(points), width), np.nan)
        finite = np.flatnonzero(np.isfinite(points).all(axis=1))
        labels = self.piece(points[finite])
        for label in np.unique(labels):
            rows = finite[labels == label]
            coordinates[rows] = self.extensions[label](points[rows] / self.sizes[label])
        return coordinates


def _normalisation(
    points: np.ndarray, chart: Chart, width: int
) -> tuple[np.ndarray, np.ndarray]:
    """The affine map from all eigenvectors to the chosen ones, standardised and signed.

    Each coordinate rises with the first principal component that it follows strongly.
    """
    chosen = chart.basis.vectors @ chart.mixing
    components = points - points.mean(axis=0)
    components /= components.std(axis=0) + 1e-300
    matrix = np.zeros((chart.basis.vectors.shape[1], width))
    factors = signs(components.T @ chosen) / chosen.std(axis=0)
    matrix[:, : len(factors)] = chart.mixing * factors
    return matrix, -chart.basis.vectors.mean(axis=0) @ matrix
