"""The `design` interpreter: which further measurement would determine the most."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

import identframe as idf
from identframe.errors import listing
from identframe.numerics.quantities import check_same_parameters, sfim_of

from . import proposals
from .gains import Comparison

RUNNERS_UP = 3
# Points by default, and fewer if points × states × parameters × conditions passes this.
POINTS, FEWEST_POINTS, MOST_WORK = 16, 3, 100_000


@dataclass(frozen=True, kw_only=True)
class Design:
    """Ranks further outputs, reading times and conditions by what they would determine.

    The gain is in sfim's determined directions, so noise plays no part. It cannot know
    what is feasible: name the proposals that are, and give `()` to leave a kind out.

    Parameters
    ----------
    outputs
        Expressions that could be measured too; by default each unobserved state.
    times
        Times at which the outputs could be read too; by default from a tenth of the
        first reading's to ten times the last's.
    conditions
        Further experiments, by name; by default each setting ten times up and down.
    n, seed
        The number of points in the ranges at which gains are worked out (16, or fewer
        for large models), and their seed.
    """

    name: ClassVar[str] = "design"
    needs: ClassVar[tuple[str, ...]] = ("model", "symbolic", "jacobian")
    reads: ClassVar[str] = "sfim"

    outputs: Sequence[str] | Mapping[str, Any] | None = None
    times: Sequence[float] | None = None
    conditions: Mapping[str, Any] | None = None
    n: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        if self.conditions and not isinstance(self.conditions, Mapping):
            raise idf.InputError(
                "conditions must be experiments by name, such as {'high': {'dose': 10}}."
            )
        times = np.asarray(() if self.times is None else self.times)
        if times.ndim != 1 or times.dtype.kind not in "fiu" or not (times >= 0).all():
            raise idf.InputError(
                "times must be a list of times from 0, such as [1, 48]."
            )

    def __call__(self, reduction: xr.Dataset, model: Any = None) -> xr.Dataset:
        check_same_parameters(reduction, model)
        reduction, sides = sfim_of(reduction)
        resolution = float(reduction["resolution"])
        sizes = (
            len(part) or 1 for part in (model.rates, model.parameters, model.conditions)
        )
        affordable = min(POINTS, max(FEWEST_POINTS, MOST_WORK // math.prod(sizes)))
        n = affordable if self.n is None else self.n
        comparison = Comparison(model, n, self.seed, resolution, sides)
        conditions = None if self.conditions is None else dict(self.conditions)
        comparison.add(list(proposals.of_times(model, self.times)))
        comparison.add(list(proposals.of_outputs(model, self.outputs)))
        comparison.add(list(proposals.of_conditions(model, conditions)))
        if not comparison.proposals and not comparison.failed:
            raise idf.InputError(
                "This model suggests nothing more to measure. Name what could be, with "
                "outputs=, times= or conditions=."
            )
        gains, plan = comparison.rank()

        interest = ~reduction["nuisance"].values
        missing = int(interest.sum() - reduction["dimension"])
        gained = np.zeros((len(gains), len(interest)), bool)
        for row, gain in zip(gained, gains.values(), strict=True):
            row[interest] = gain.parameters | (0 < missing <= gain.directions)
        gained &= reduction["verdict"].values != "identifiable"

        def texts(field: str, chosen: Any) -> np.ndarray:
            return np.array(
                [getattr(comparison.proposals[i], field) for i in chosen], str
            )

        def counts(chosen: Any) -> np.ndarray:
            return np.array([g.directions for g in chosen.values()], int).clip(
                max=missing
            )

        failed = np.array([proposal.label for proposal in comparison.failed], str)
        return xr.Dataset(
            {
                "proposal_kind": ("proposal", texts("kind", gains)),
                "gain": ("proposal", counts(gains)),
                "gain_bits": ("proposal", np.array([g.bits for g in gains.values()])),
                "gained": (("proposal", "parameter"), gained),
                "plan": ("plan_step", texts("label", plan)),
                "plan_gain": ("plan_step", counts(plan)),
                "missing_directions": missing,
                "failed_proposal": ("failed_place", failed),
            },
            coords={"proposal": texts("label", gains)},
        )

    def summary(self, result: xr.Dataset) -> str:
        return "\n".join(_lines(result))

    def to_dict(self, result: xr.Dataset) -> dict[str, Any]:
        table = self.table(result).assign(identifies=_identified(result))
        return {
            "missing": result["missing_directions"],
            "proposals": table.reset_index().to_dict("records"),
            "plan": result["plan"],
            "failed": result["failed_proposal"],
        }

    def table(self, result: xr.Dataset) -> pd.DataFrame:
        """The proposals, best first, with what each would gain."""
        columns = {
            "kind": result["proposal_kind"].values,
            "directions": result["gain"].values,
            "bits": result["gain_bits"].values,
            "identifies": [", ".join(names) for names in _identified(result)],
        }
        return pd.DataFrame(
            columns, pd.Index(result["proposal"].values, name="proposal")
        )


def _identified(result: xr.Dataset) -> list[list[str]]:
    return [result["parameter"].values[row].tolist() for row in result["gained"].values]


def _lines(result: xr.Dataset) -> Iterator[str]:
    labels, gains = result["proposal"].values, result["gain"].values
    missing = int(result["missing_directions"])

    def share(count: int) -> str:
        if count == missing:
            words = {1: "the missing direction", 2: "both missing directions"}
            return words.get(missing, f"all {missing} missing directions")
        return f"{count} of the {missing} missing directions"

    if len(labels) and gains[0]:
        names = _identified(result)[0]
        named = f", making {listing(names)} identifiable" if names else ""
        yield f"Next, {labels[0]}: that determines {share(gains[0])}{named}."
        others = [
            f"{a} (+{b})" for a, b in zip(labels[1:], gains[1:], strict=True) if b
        ]
        if others:
            yield f"Or: {'; '.join(others[:RUNNERS_UP])}."
        if (together := result["plan_gain"].values[-1]) > gains[0]:
            yield f"For {share(together)}: {'; '.join(result['plan'].values)}."
    elif len(labels):
        opening = (
            f"None of {len(labels)} further measurements would determine what is missing."
            if missing
            else "No direction is missing."
        )
        yield f"{opening} To sharpen the estimates most, {labels[0]}."
    if len(failed := result["failed_proposal"].values):
        yield f"Not judged, since the model mostly fails there: {listing(failed, 3)}."
