"""What each proposal would add, by sfim's own rule, at points over the ranges."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

import identframe as idf
from identframe.numerics.formulas import is_needed
from identframe.numerics.sensitivity import Scaling
from identframe.numerics.subspaces import singular_directions

from .proposals import Proposal, model_for

# Of proposals that gain as much, the one that takes the least new work comes first.
EFFORT = {"time": 0, "output": 1, "condition": 2}
# A plan is chosen among this many of the best proposals, and has at most so many steps.
SHORTLIST, MOST_STEPS = 12, 4


class Gain(NamedTuple):
    directions: int
    parameters: np.ndarray  # which of those of interest become identifiable
    bits: float


class _Reach(NamedTuple):
    values: np.ndarray  # (point, mode)
    determined: np.ndarray  # (point,)
    identifiable: np.ndarray  # (parameter,)


class Comparison:
    """The present readings and the proposed ones, all at the same points.

    Attributes
    ----------
    proposals, failed
        Those that could be run, and those under which the model mostly fails.
    """

    def __init__(
        self, model: Any, n: int, seed: int, resolution: float, sides: tuple[str, str]
    ) -> None:
        self.model, self.resolution, self.sides = model, resolution, sides
        self._sample = lambda of: idf.sample(of, "sobol", n=n, seed=seed, jacobian=True)
        self._parts = [self._sample(model)]
        self._ok = self._parts[0]["ok"].values
        self._fewest = self._ok.sum() / 2
        self.proposals: list[Proposal] = []
        self.failed: list[Proposal] = []

    def add(self, proposals: Sequence[Proposal]) -> None:
        """Run them together. One failure spoils a whole run, so halve on failure."""
        if not proposals:
            return
        try:
            samples = self._sample(model_for(self.model, proposals))
            ok = self._ok & samples["ok"].values
        except idf.ModelError:
            model_for(self.model, proposals)  # a fault in the declaration is the user's
            ok = self._ok & False
        if ok.sum() >= self._fewest:
            self._ok = ok
            self._parts.append(samples)
            self.proposals += proposals
        elif len(proposals) == 1:
            self.failed += proposals
        else:
            self.add(proposals[::2])
            self.add(proposals[1::2])

    def rank(self) -> tuple[dict[int, Gain], dict[int, Gain]]:
        """Each proposal's gain, best first; and a plan, with its gain after each step."""
        self._all = xr.concat(
            [part.isel(sample=self._ok) for part in self._parts],
            "observation",
            data_vars="minimal",
            coords="minimal",
            compat="override",
            join="inner",
        )
        lengths = [len(self.model.observations), *(len(p.rows) for p in self.proposals)]
        self._owner = np.repeat(np.arange(-1, len(self.proposals)), lengths)
        self._present = self._reach([])

        gains = self._ranked([], range(len(self.proposals)))
        plan: dict[int, Gain] = {}
        step, reached = gains, 0
        while step and len(plan) < MOST_STEPS:
            best, gain = next(iter(step.items()))
            if gain.directions <= reached:
                break
            plan[best], reached = gain, gain.directions
            rest = [i for i in gains if i not in plan and gains[i].directions > 0]
            step = self._ranked(list(plan), rest[:SHORTLIST])
        return gains, plan

    def _ranked(self, chosen: list[int], others: Sequence[int]) -> dict[int, Gain]:
        def merit(item: tuple[int, Gain]) -> tuple[float, ...]:
            place, gain = item
            effort = EFFORT[self.proposals[place].kind] * (gain.directions > 0)
            return -gain.directions, -gain.parameters.sum(), effort, -gain.bits

        return dict(sorted(((i, self._gain([*chosen, i])) for i in others), key=merit))

    def _gain(self, chosen: list[int]) -> Gain:
        before, after = self._present, self._reach(chosen)
        # The information gained if the ranges are the prior and the cut is the noise.
        old, new = before.values, after.values
        cut = self.resolution * np.where(old[:, :1] > 0, old[:, :1], new[:, :1])
        with np.errstate(invalid="ignore", divide="ignore"):
            widened = np.hypot(cut, new) / np.hypot(cut, old)
        directions = int(
            np.quantile(after.determined - before.determined, 0.5, method="lower")
        )
        return Gain(
            directions=max(directions, 0),
            parameters=after.identifiable & ~before.identifiable,
            bits=float(np.median(np.nan_to_num(np.log2(widened)).sum(1))),
        )

    def _reach(self, chosen: list[int]) -> _Reach:
        rows = np.isin(self._owner, [-1, *chosen])
        scaling = Scaling(self._all.isel(observation=rows), *self.sides)
        values, directions = singular_directions(scaling())
        cut = self.resolution * values[:, :1]
        needed = is_needed(directions, values, cut)
        return _Reach(values, (values > cut).sum(1), needed.mean(0) > 0.5)
