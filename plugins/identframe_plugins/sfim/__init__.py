"""The sensitivity Fisher information matrix at each sample: what matters locally."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd
import xarray as xr

import identframe as idf
from identframe.numerics.linear import centre_of, offsets
from identframe.numerics.ranges import as_theta
from identframe.numerics.sensitivity import Scaling
from identframe_plugins.sfim import information, verdict, wording

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True)
class SFIM:
    """Counts the directions in which the outputs change, from the Jacobian's SVD.

    A direction is determined if its singular value is over `resolution` of the
    largest, null if it cannot be told from the error, and otherwise weak. `dimension`
    is the commonest count of determined ones. The verdict is local: it cannot see
    distant parameters with the same outputs.

    Parameters
    ----------
    resolution
        The cut between determined and weak.
    scaling
        "none" gives the raw JᵀJ of Brouwer and Eisenberg (2018), and "log" the same in
        log parameters. By default no unit or offset decides.
    parameter_scaling, output_scaling
        Set the two sides apart: "range", "log" or "none", and "sensitivity", "spread",
        "log" or "none".
    dimension
        Take this many directions, whatever the spectrum.
    """

    name: ClassVar[str] = "sfim"
    headline: ClassVar[bool] = True
    needs: ClassVar[tuple[str, ...]] = ("jacobian",)
    plots: ClassVar[tuple[str, ...]] = ("spectrum", "loadings")

    resolution: float = 1e-3
    scaling: str = "range"
    parameter_scaling: str | None = None
    output_scaling: str | None = None
    dimension: int | None = None

    def __call__(self, samples: xr.Dataset) -> xr.Dataset:
        if not 0 < self.resolution < 1:
            raise idf.InputError(
                "resolution must lie between 0 and 1; the default is 1e-3."
            )
        scaling = Scaling(samples, *self._scalings())
        if not 0 <= (self.dimension or 0) <= scaling.interest.sum():
            raise idf.InputError("dimension cannot exceed the number of parameters.")
        result = verdict.judge(samples, scaling, self.resolution)
        if self.dimension is not None:
            result["dimension"] = self.dimension
        parameters = self._scalings()[0]
        result = result.assign(information.spectra(samples).data_vars).assign(
            parameter_scaling=parameters,
            centre=("parameter", centre_of(samples, parameters)),
        )
        scaled = offsets(
            samples["theta"].values, result.assign_coords(samples["nominal"].coords)
        )
        coordinates = scaled @ result["directions"].values
        count = int(result["dimension"])
        return result.assign(
            effective=(("sample", "component"), coordinates[:, :count]),
            redundant=(("sample", "redundant_component"), coordinates[:, count:]),
        )

    def transform(
        self, result: xr.Dataset, theta: Any = None, y: Any = None
    ) -> xr.DataArray:
        """The linear coordinates along the determined directions."""
        if y is not None:
            raise idf.InputError(
                "sfim transforms theta. For outputs, reduce with dmaps."
            )
        scaled = offsets(as_theta(theta, result), result)
        values = scaled @ result["directions"].values[:, : int(result["dimension"])]
        return xr.DataArray(values, dims=("sample", "component")[-values.ndim :])

    def summary(self, result: xr.Dataset) -> str:
        return "\n".join(wording.lines(result, *self._scalings()))

    def to_dict(self, result: xr.Dataset) -> dict[str, Any]:
        names, verdicts = result["parameter"].values, result["verdict"].values
        return {
            "parameters": dict(zip(names, verdicts, strict=True)),
            "directions": wording.counts(result),
            "marginal": result["marginal"].sum(),
            "sloppiness": result["sloppiness"],
            "scaling": dict(
                zip(("parameters", "outputs"), self._scalings(), strict=True)
            ),
        }

    def table(self, result: xr.Dataset) -> pd.DataFrame:
        columns = ["nominal", "lower", "upper", "scale", "influence", "verdict"]
        return result.reset_coords()[columns].to_dataframe()

    def plot(self, result: xr.Dataset, kind: str | None = None) -> "Figure":
        from identframe.numerics.spectra import ladder, loadings

        if kind == "loadings":
            return loadings(result)
        # Runs alone never show that a direction is null.
        rank = None if "surrogate" in result else int(result["rank"])
        return ladder(result, rank, float(result["resolution"]))

    def _scalings(self) -> tuple[str, str]:
        outputs = "sensitivity" if self.scaling == "range" else "none"
        return self.parameter_scaling or self.scaling, self.output_scaling or outputs


@idf.hookimpl
def identframe_reducers() -> list[type[idf.Reducer]]:
    return [SFIM]
