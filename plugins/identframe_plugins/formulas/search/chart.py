"""A target in the coordinates that a search has reached, and which of them go together."""

from collections.abc import Iterator, Sequence

import numpy as np
import sympy as sp

from identframe.numerics.formulas import unit_rows

from ..target import Target, rms


class Chart:
    """A target seen in other coordinates: independent formulas, called variables.

    Each variable is measured in units that give its gradient length one.
    """

    def __init__(self, target: Target, variables: Sequence[sp.Expr]) -> None:
        self.target = target
        self.variables = list(variables)
        gradients = target.points.gradients(variables)
        #: The variables' values, and the size of their units, both (N, K).
        self.values = target.points.values(variables)
        self.units = np.linalg.norm(gradients, axis=-1)

        orthonormal, triangle = np.linalg.qr(unit_rows(gradients).mT)
        # The shift keeps one degenerate point from stopping the whole search.
        triangle = triangle + 1e-15 * np.eye(len(variables))
        #: The shortest step in the parameters that moves one variable alone, (N, P, K).
        self.steps = np.linalg.solve(triangle, orthonormal.mT).mT
        #: The outputs' sensitivity to each variable, (N, rows, K).
        self.columns = target.rows @ self.steps

        seen, _ = np.linalg.qr((target.basis @ self.steps).mT)
        #: Projects a gradient on the directions that the outputs ignore, (N, K, K).
        self.ignored = np.eye(len(variables)) - seen @ seen.mT
        #: How far two variables move together along those directions, (K, K). The
        #: row of a variable that is determined alone is zero.
        self.links = rms(self.ignored, axis=0)
        self.leaks = np.linalg.norm(self.links, axis=1)
        self.alone: list[int] = np.flatnonzero(self.leaks <= target.tolerance).tolist()

    def blocks(self) -> Iterator[list[int]]:
        """Groups of variables that move together, and apart from all others."""
        left = set(range(len(self.variables))).difference(self.alone)
        while left:
            members = [min(left)]
            left.discard(members[0])
            for member in members:  # Grows as it is walked.
                linked = np.flatnonzero(self.links[member] > self.target.tolerance / 2)
                members += sorted(left.intersection(linked.tolist()))
                left.difference_update(members)
            yield sorted(members)

    def nullity(self, block: list[int]) -> int:
        """How many directions within a block the outputs ignore."""
        shares = np.diagonal(self.ignored, axis1=1, axis2=2)[:, block]
        return round(float(np.median(shares.sum(axis=1))))

    def bystanders(self, members: list[int], count: int) -> list[int]:
        """The variables determined alone that `members` likeliest share a formula with."""
        signal = np.abs(self.ignored[:, members[0], members])
        signal = np.column_stack([signal, self.ignored[:, members, members]])
        values, given = self.values[:, self.alone], self.values[:, members]
        return [self.alone[i] for i in most_related(signal, values, count, given)]


def most_related(
    signal: np.ndarray, candidates: np.ndarray, count: int, given: np.ndarray
) -> list[int]:
    """The `count` columns of `candidates` that best explain what `given` leaves.

    All three arrays have a row per point. Ranks stand in for values, so that any
    monotonic dependence is seen.
    """
    if candidates.shape[1] <= count:
        return list(range(candidates.shape[1]))
    signal, candidates, given = (
        np.argsort(np.argsort(values, axis=0), axis=0) - (len(values) - 1) / 2
        for values in (signal, candidates, given[:, : len(given) // 3])
    )
    features = candidates - given @ np.linalg.lstsq(given, candidates)[0]
    chosen: list[int] = []
    for _ in range(count):
        directions = features / (np.linalg.norm(features, axis=0) + 1e-6)
        gains = np.linalg.norm(directions.T @ signal, axis=1)
        gains[chosen] = -1
        chosen.append(int(gains.argmax()))
        best = directions[:, chosen[-1]]
        features = features - np.outer(best, best @ features)
    return sorted(chosen)
