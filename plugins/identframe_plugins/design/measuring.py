"""The `design` interpreter: which further measurement would determine the most."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

import identframe as idf
from identframe.errors import listing
from identframe.numerics.quantities import check_same_parameters, sfim_of
from identframe_plugins.design import proposals
from identframe_plugins.design.gains import Comparison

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
        proposed = [
            *proposals.of_times(model, self.times),
            *proposals.of_outputs(model, self.outputs),
            *proposals.of_conditions(model, self.conditions),
        ]
        if not proposed:
            raise idf.InputError(
                "This model suggests nothing more to measure. Name what could be, with "
                "outputs=, times= or conditions=."
            )
        work = len(model.rates) * len(model.parameters) * (len(model.conditions) or 1)
        affordable = min(POINTS, max(FEWEST_POINTS, MOST_WORK // (work or 1)))
        sampling = {"n": affordable if self.n is None else self.n, "seed": self.seed}
        resolution = float(reduction["resolution"])
        comparison = Comparison(model, proposed, sampling, resolution, sides)
        gains = comparison.ranked(comparison.proposals)
        plan = comparison.plan(gains)

        verdicts = reduction["verdict"].to_series()[~reduction["nuisance"].values]
        missing = len(verdicts) - int(reduction["dimension"])
        result = xr.Dataset({"missing_directions": missing})
        for name, dim, found in (
            ("gain", "proposal", gains),
            ("plan_gain", "plan", plan),
        ):
            result[dim] = np.array([gain.proposal.label for gain in found], str)
            result[name] = (
                dim,
                np.array([min(g.directions, missing) for g in found], int),
            )
        identified = [
            verdicts.index[
                (gain.parameters | (0 < missing <= gain.directions))
                & (verdicts != "identifiable")
            ]
            for gain in gains
        ]
        failed = [p.label for p in proposed if p.label not in result["proposal"]]
        return result.assign(
            proposal_kind=("proposal", np.array([g.proposal.kind for g in gains], str)),
            gain_bits=("proposal", [gain.bits for gain in gains]),
            identifies=("proposal", np.array(list(map(", ".join, identified)), str)),
            failed_proposal=np.array(failed, str),
        )

    def summary(self, result: xr.Dataset) -> str:
        table, lines = self.table(result), []
        missing, useful = (
            int(result["missing_directions"]),
            table.query("directions > 0"),
        )
        if len(useful):
            label, _, gain, _, names = next(useful.itertuples())
            named = (
                f", making {listing(names.split(', '))} identifiable" if names else ""
            )
            lines.append(
                f"Next, {label}: that determines {_share(gain, missing)}{named}."
            )
            others = useful["directions"].iloc[1 : 1 + RUNNERS_UP].items()
            if text := "; ".join(f"{other} (+{count})" for other, count in others):
                lines.append(f"Or: {text}.")
            if (together := int(result["plan_gain"][-1])) > gain:
                steps = "; ".join(result["plan"].values)
                lines.append(f"For {_share(together, missing)}: {steps}.")
        elif len(table):
            opening = f"None of {len(table)} further measurements would add a direction"
            opening = opening if missing else "No direction is missing"
            lines.append(f"{opening}. To sharpen the estimates most, {table.index[0]}.")
        if failed := listing(result["failed_proposal"].values, 3):
            lines.append(f"Not judged, since the model mostly fails there: {failed}.")
        return "\n".join(lines)

    def to_dict(self, result: xr.Dataset) -> dict[str, Any]:
        return {
            "missing": result["missing_directions"],
            "proposals": self.table(result).reset_index().to_dict("records"),
            "plan": result["plan"],
            "failed": result["failed_proposal"],
        }

    def table(self, result: xr.Dataset) -> pd.DataFrame:
        """The proposals, best first, with what each would gain."""
        table = result[
            ["proposal_kind", "gain", "gain_bits", "identifies"]
        ].to_dataframe()
        return table.set_axis(["kind", "directions", "bits", "identifies"], axis=1)


def _share(count: int, missing: int) -> str:
    if count < missing:
        return f"{count} of the {missing} missing directions"
    words = {1: "the missing direction", 2: "both missing directions"}
    return words.get(missing, f"all {missing} missing directions")
