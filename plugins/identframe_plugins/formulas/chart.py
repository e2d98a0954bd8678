"""A target in the coordinates that a search has reached. Every method works on one."""

from collections.abc import Iterable, Sequence

import numpy as np
import sympy as sp

from identframe.numerics.formulas import unit_rows

from .target import Target, rms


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
        #: How far two variables move together along those directions, (K, K).
        self.links = rms(self.ignored, axis=0)
        self.leaks = np.linalg.norm(self.links, axis=1)
        #: The variables that are determined alone, and the others.
        self.alone = np.flatnonzero(self.leaks <= target.tolerance).tolist()
        self.moving = np.flatnonzero(self.leaks > target.tolerance).tolist()

    def pick(self, members: Iterable[int]) -> list[sp.Expr]:
        return [self.variables[member] for member in members]

    def least_ignored(self, members: list[int], count: int) -> np.ndarray:
        """The `count` best determined combinations of some variables, (N, count, S)."""
        ignored = self.ignored[:, members][:, :, members]
        return np.linalg.eigh(ignored)[1][:, :, :count].mT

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
    signal, candidates, given = (
        np.argsort(np.argsort(values, axis=0), axis=0) - (len(values) - 1) / 2
        for values in (signal, candidates, given[:, : len(given) // 3])
    )
    rest = candidates - given @ np.linalg.lstsq(given, candidates)[0]
    gains = np.linalg.norm(unit_rows(rest.T) @ signal, axis=1)
    return sorted(np.argsort(-gains)[:count].tolist())
