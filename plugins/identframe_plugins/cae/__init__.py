"""Effective and redundant coordinates together, from a conformal autoencoder."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import xarray as xr

import identframe as idf
from identframe.numerics import checks, figures, queries, views
from identframe.numerics.arrays import spaced
from identframe.numerics.manifolds import clouds
from identframe.numerics.manifolds.clouds import Cloud
from identframe.numerics.manifolds.packing import pack, unpack
from identframe.numerics.ranges import from_unit
from identframe_plugins.cae.autoencoder import Autoencoder
from identframe_plugins.cae.plots import level_sets

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FEWEST_RUNS = 40
#: For each way of training: the hidden layers, and the weight of conformality.
TRAININGS = {"joint": ((16, 128), 0.01), "paper": ((20, 20, 20, 20), 33.0)}
#: More parameters take longer to learn: steps for each, and their least and most.
STEPS_EACH, STEPS = 1000, (2500, 8000)
#: A decoded point whose own coordinates are off by more has no exact answer.
DECODED = 1e-3
#: Outputs predicted no better than this share of their spread make poor level sets.
POOR = 0.05


@dataclass(frozen=True)
class Scales:
    """Parameters and outputs as the networks see them."""

    stretch: np.ndarray
    centre: np.ndarray
    outputs: Cloud
    divisors: np.ndarray

    def inputs(self, unit: np.ndarray) -> np.ndarray:
        return (unit - self.centre) * self.stretch

    def targets(self, y: np.ndarray) -> np.ndarray:
        return self.outputs(y) / self.divisors


@dataclass(frozen=True, kw_only=True)
class ConformalAutoencoder:
    """New coordinates for the parameters, of which only the first move the outputs.

    Their gradients are made as orthogonal as they can be, so that the others run along
    the level sets. Exactly orthogonal coordinates need not exist.

    Parameters
    ----------
    dimension
        The number of effective coordinates; by default what `dmaps` finds.
    training
        "joint" starts from the linear answer and has one loss. "paper" is algorithm 1
        of Evangelou et al. (2022), whose level sets are less exact.
    weight
        Of conformality in the loss. A large one trades the level sets away.
    widths, steps
        Each network's hidden layers, and the number of Adam's steps, which by default
        grows with the number of parameters.
    """

    name: ClassVar[str] = "cae"
    plots: ClassVar[tuple[str, ...]] = (
        "level_sets",
        "coordinates",
        "predicted",
        "regimes",
    )
    dimension: int | None = None
    training: str = "joint"
    weight: float | None = None
    widths: tuple[int, ...] | None = None
    steps: int | None = None
    seed: int = 0

    def __post_init__(self) -> None:
        checks.one_of("training", self.training, list(TRAININGS))
        checks.positive(self, "dimension", "steps", whole=True)
        checks.positive(self, "weight")
        if self.widths is not None:
            checks.layers(self.widths)

    def __call__(self, samples: xr.Dataset) -> xr.Dataset:
        checks.require_networks()
        from identframe_plugins.cae import training

        views.need_runs(samples, self.name, FEWEST_RUNS)
        dimension, resolved = self._dimension(samples)
        train, test = views.split(samples)
        unit, y = views.unit_parameters(samples), samples["y"].values
        scales = _scales(samples, unit[train], dimension)
        x, targets = scales.inputs(unit), scales.targets(y)
        widths, weight = TRAININGS[self.training]
        nets = training.train(
            x[train],
            targets[train],
            dimension,
            widths=tuple(self.widths or widths),
            weight=self.weight or weight,
            steps=self.steps or int(np.clip(STEPS_EACH * x.shape[1], *STEPS)),
            seed=self.seed,
            paper=self.training == "paper",
        )
        if self.training == "joint":
            nets = nets.polished(x[train], targets[train], dimension)
        latent = nets.encoder(x)
        miss = (
            nets.predictor(latent[test, :dimension]) - targets[test]
        ) * scales.divisors
        cosines = nets.cosines(x[test][spaced(test.sum(), clouds.ENOUGH_ROWS)])
        return xr.Dataset(
            {
                "dimension": dimension,
                "resolved": resolved,
                "effective": (("sample", "component"), latent[:, :dimension]),
                "redundant": (("sample", "redundant_component"), latent[:, dimension:]),
                "cosine": np.median(cosines) if cosines.size else 0.0,
                "prediction_error": np.sqrt(np.square(miss).sum(axis=1).mean()),
                "cae_scales": ("cae_scales_entry", pack(scales)),
                "cae_networks": ("cae_networks_entry", pack(nets)),
            }
        )

    def _dimension(self, samples: xr.Dataset) -> tuple[int, bool]:
        count = samples.sizes["parameter"]
        if self.dimension is not None:
            if self.dimension > count:
                raise idf.InputError(f"dimension cannot exceed the {count} parameters.")
            return self.dimension, True
        found = idf.reduce(samples, "dmaps", on="outputs")
        if not found["dimension"]:
            raise idf.InputError(
                "The outputs are constant or noise, so cae has no coordinates to learn. "
                "Widen the parameters' ranges, or set dimension=."
            )
        return min(int(found["dimension"]), count), bool(found["resolved"])

    def transform(
        self, ds: xr.Dataset, theta: Any = None, y: Any = None, to: str = "effective"
    ) -> xr.DataArray:
        """Coordinates of readings or parameters; of parameters, also "redundant"."""
        checks.one_of(
            "to", to, ["effective", "redundant"] if y is None else ["effective"]
        )
        scales, nets = _state(ds)
        if y is not None:
            rows = queries.rows_of(y, ds.sizes["observation"], "y")
            known = scales.targets(ds["y"].values[views.split(ds)[0]])
            outside = queries.beyond(scales.targets(rows), known)
            return queries.answer(
                nets.estimate(scales.targets(rows)), "component", outside, y, ds
            )
        unit = queries.unit_rows_of(ds, theta)
        parts = np.hsplit(nets.encoder(scales.inputs(unit)), [int(ds["dimension"])])
        outside = queries.beyond_ranges(unit, ds)
        return queries.answer(
            parts[to == "redundant"], str(ds[to].dims[1]), outside, theta, ds
        )

    def predict(self, ds: xr.Dataset, effective: Any) -> xr.DataArray:
        """The readings at these effective coordinates."""
        scales, nets = _state(ds)
        points = queries.rows_of(effective, ds.sizes["component"], "effective")
        readings = scales.outputs.undo(nets.predictor(points) * scales.divisors)
        return queries.answer(
            readings, "observation", queries.beyond_runs(points, ds), effective, ds
        )

    def inverse(
        self, ds: xr.Dataset, effective: Any, redundant: Any = None
    ) -> xr.DataArray:
        """Parameters at these coordinates; vary `redundant` alone to walk a level set.

        Either may be one point for all. Left out, `redundant` is the runs' median.
        """
        scales, nets = _state(ds)
        if redundant is None:
            redundant = np.median(ds["redundant"].values[ds["ok"].values], axis=0)
        parts = [
            queries.rows_of(effective, ds.sizes["component"], "effective"),
            queries.rows_of(redundant, ds.sizes["redundant_component"], "redundant"),
        ]
        counts = {len(part) for part in parts} - {1} or {1}
        if len(counts) > 1:
            raise idf.InputError(
                "effective and redundant must have equally many rows, or one."
            )
        count = counts.pop()
        latent = np.hstack([np.broadcast_to(p, (count, p.shape[1])) for p in parts])
        x = nets.decode(latent)
        miss = np.abs(nets.encoder(x) - latent).max(axis=1)
        unit = x / scales.stretch + scales.centre
        outside = queries.beyond_ranges(unit, ds) | (miss > DECODED)
        asked = max(effective, redundant, key=np.ndim)
        return queries.answer(from_unit(unit, ds), "parameter", outside, asked, ds)

    def to_dict(self, ds: xr.Dataset) -> dict[str, Any]:
        """The counts, and the quality on held-out runs."""
        facts = {
            name: ds[name].item() for name in ("resolved", "cosine", "prediction_error")
        }
        return facts | {"redundant": ds.sizes["redundant_component"]}

    def summary(self, ds: xr.Dataset) -> str:
        """The counts, and the quality on held-out runs."""
        lines = [
            f"{int(ds['dimension'])} effective and "
            f"{ds.sizes['redundant_component']} redundant coordinates.",
            "The effective ones predict held-out outputs to "
            f"{views.percent(ds['prediction_error'])} of their spread.",
            f"Median |cosine| between gradients: {float(ds['cosine']):.2g}.",
        ]
        if not ds["resolved"]:
            lines.append("The runs cannot tell the dimension; this is its lower bound.")
        if ds["prediction_error"] > POOR:
            lines.append(
                "Unless that is noise, the level sets are rough: try more steps=."
            )
        return "\n".join(lines)

    def plot(self, ds: xr.Dataset, kind: str | None = None, **options: Any) -> "Figure":
        """The conformal grid over two `parameters`, or one of the shared plots."""
        if kind == "predicted":
            test = views.split(ds)[1]
            with queries.unflagged():
                guessed = self.predict(ds, ds["effective"].values[test]).values
            return figures.predicted(
                ds["y"].values[test], guessed, figures.labels(ds, "observation")
            )
        shared: dict[str | None, Any] = {
            "coordinates": figures.coordinates,
            "regimes": figures.regimes,
        }
        return shared.get(kind, level_sets)(ds, **options)


def _scales(samples: xr.Dataset, unit: np.ndarray, dimension: int) -> Scales:
    """Angles are those between logarithms, so log parameters share one scale."""
    logs = samples["scale"].values == "log"
    ends = np.log(np.where(logs, [samples["lower"].values, samples["upper"].values], 1))
    widths = ends[1] - ends[0]
    stretch = np.where(logs, widths, widths[logs].mean() if logs.any() else 1)
    stretch /= np.sqrt((unit * stretch).var(axis=0).mean())
    outputs = clouds.output_cloud(samples)
    if not outputs.deviations.size:
        raise idf.InputError("The outputs do not vary. Widen the parameters' ranges.")
    # The weakest effective direction is to weigh as much as the strongest.
    divisors = np.maximum(outputs.deviations, outputs.deviations[:dimension][-1])
    return Scales(stretch, unit.mean(axis=0), outputs, divisors)


def _state(ds: xr.Dataset) -> tuple[Scales, Autoencoder]:
    return unpack(Scales, ds["cae_scales"]), unpack(Autoencoder, ds["cae_networks"])


@idf.hookimpl
def identframe_reducers() -> list[type[idf.Reducer]]:
    return [ConformalAutoencoder]
