"""Parts of the ranges in which different combinations matter."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

import identframe as idf
from identframe.errors import listing
from identframe.numerics.quantities import sfim_of
from identframe.numerics.regions import NOWHERE
from identframe.plotting import figure, label
from identframe_plugins.regimes.borders import describe
from identframe_plugins.regimes.parts import find_parts

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SHOWN, MOST_LINES = 8, 6


@dataclass(frozen=True, kw_only=True)
class Regimes:
    """Splits the ranges where the dimension or the formulas change, and names each part's.

    Where one term of a sum rules, what matters is a product of powers. Such regimes are
    found directly. Other parts are told apart by their dimension, and given to `formulas`.

    Parameters
    ----------
    share
        The least share of the runs that counts as a regime.
    seconds
        The time that `formulas` may take over all the parts.
    """

    name: ClassVar[str] = "regimes"
    needs: ClassVar[tuple[str, ...]] = ("jacobian",)
    reads: ClassVar[str] = "sfim"
    plots: ClassVar[tuple[str, ...]] = ("regimes",)

    share: float = 0.04
    seconds: float = 10.0

    def __post_init__(self) -> None:
        if not 0 < self.share <= 0.5:
            raise idf.InputError(
                "share must lie between 0 and 0.5; the default is 0.04."
            )
        if not self.seconds > 0:
            raise idf.InputError("seconds must be positive; the default is 10.")

    def __call__(
        self, reduction: xr.Dataset, model: idf.Model | None = None
    ) -> xr.Dataset:
        reduction, sides = sfim_of(reduction)
        ok = reduction["ok"].values
        good = reduction.isel(sample=ok)
        parts = find_parts(good, sides, model, self.share, self.seconds)
        places, pull = describe(parts, good)
        # Runs that lie scattered are no regime, and neither is one part alone.
        located = [i for i, place in enumerate(places) if place != NOWHERE]
        kept = located if len(located) > 1 else []
        parts, places = [parts[i] for i in kept], [places[i] for i in kept]
        labels = np.full(len(ok), -1)
        for number, part in enumerate(parts):
            labels[np.flatnonzero(ok)[part.members]] = number
        terms = [(i, text) for i, part in enumerate(parts) for text in part.formulas]

        def column(values: Any, kind: type) -> tuple[str, np.ndarray]:
            return "regime", np.array(list(values), kind)

        return xr.Dataset(
            {
                "in_regime": ("sample", labels),
                "regime_where": column(places, str),
                "regime_share": column((part.members.mean() for part in parts), float),
                "regime_dimension": column((part.dimension for part in parts), int),
                "regime_kind": column((part.kind for part in parts), str),
                "regime_formula": ("regime_term", np.array([t for _, t in terms], str)),
                "regime_owner": ("regime_term", np.array([i for i, _ in terms], int)),
                "border_pull": ("parameter", pull),
            }
        )

    def summary(self, result: xr.Dataset) -> str:
        if not (count := result.sizes["regime"]):
            return "No change of regime was found within the ranges."
        between = 1 - float(result["regime_share"].sum())
        rest = f", with {between:.0%} of the runs in none" if between > 0.005 else ""
        lines = [f"{count} regimes{rest}:"]
        for row in _rows(result)[:MOST_LINES]:
            place = row["where"][0].upper() + row["where"][1:]
            lines.append(f"  {place} ({row['share']:.0%}), {_phrase(row, result)}")
        if count > MOST_LINES:
            lines.append(f"  and {count - MOST_LINES} more")
        return "\n".join(lines)

    def to_dict(self, result: xr.Dataset) -> dict[str, Any]:
        return {"regimes": _rows(result)}

    def table(self, result: xr.Dataset) -> pd.DataFrame:
        """One row for each regime, the largest first."""
        rows = [row | {"formulas": ", ".join(row["formulas"])} for row in _rows(result)]
        columns = ["where", "share", "dimension", "formulas", "kind"]
        return pd.DataFrame(rows, columns=columns).rename_axis("regime")

    def plot(self, result: xr.Dataset, kind: str | None = None) -> "Figure":
        """The runs by regime, over the two parameters that part the regimes most."""
        chosen = np.sort(np.argsort(-result["border_pull"].values, kind="stable")[:2])
        shown = result.isel(parameter=chosen, sample=result["ok"].values)
        theta, labels = shown["theta"].values, shown["in_regime"].values
        drawing, (axes,) = figure(size=(5.5, 4.4))
        axes.scatter(*theta[labels < 0][:, [0, -1]].T, s=8, color="0.8")
        for number, row in enumerate(_rows(result)):
            text = label(_phrase(row, result))
            axes.scatter(*theta[labels == number][:, [0, -1]].T, s=12, label=text)
        names, scales = (shown[key].values[[0, -1]] for key in ("parameter", "scale"))
        across, up = map(label, names)
        axes.set(xlabel=across, ylabel=up, xscale=scales[0], yscale=scales[1])
        if result.sizes["regime"]:
            drawing.legend(loc="outside upper center", ncols=2)
        return drawing


def _rows(result: xr.Dataset) -> list[dict[str, Any]]:
    formulas, owners = result["regime_formula"].values, result["regime_owner"].values
    fields = ("where", "share", "dimension", "kind")
    return [
        {field: result[f"regime_{field}"].values[i].item() for field in fields}
        | {"formulas": formulas[owners == i].tolist()}
        for i in range(result.sizes["regime"])
    ]


def _phrase(row: dict[str, Any], result: xr.Dataset) -> str:
    formulas, count = listing(row["formulas"], SHOWN), row["dimension"]
    if row["kind"] == "law":
        return f"{result['output'].values[0]} ≈ {formulas}"
    if not count:
        return "the outputs hardly change"
    counted = f"{count} direction{'s' * (count > 1)}"
    if not formulas:
        return f"{counted}, with no formulas found"
    return f"{counted}: {'roughly ' * (row['kind'] == 'rough')}{formulas}"


@idf.hookimpl
def identframe_interpreters() -> list[type[idf.Interpreter]]:
    return [Regimes]
