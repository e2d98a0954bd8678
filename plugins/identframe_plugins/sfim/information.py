"""The observed information beside the expected, for one point of a model with noise."""

from collections.abc import Iterator

import numpy as np
import xarray as xr

from identframe.numerics.ranges import unit_slopes

# Directions under this share of the largest eigenvalue are too weak to compare.
COMPARABLE = 1e-6
# Curvatures within this factor agree, and a point this many standard errors from the
# optimum is not at it.
AGREE, AWAY = 1.5, 0.1


def spectra(samples: xr.Dataset) -> xr.Dataset:
    """Both eigenvalue spectra in half-ranges, nuisances included, and how they compare.

    Empty unless the samples hold `numerics.information.information`.
    """
    if "observed_information" not in samples:
        return xr.Dataset()
    slopes = unit_slopes(samples["theta"].values[0], samples)
    expected, observed = (
        samples[f"{kind}_information"].values * np.outer(slopes, slopes)
        for kind in ("expected", "observed")
    )
    if not (np.isfinite(expected + observed).all() and expected.any()):
        return xr.Dataset()
    values, axes = np.linalg.eigh(expected)
    clear = values > COMPARABLE * values[-1]
    whitening = axes[:, clear] / np.sqrt(values[clear])
    ratios = np.linalg.eigvalsh(whitening.T @ observed @ whitening)
    return xr.Dataset(
        {
            "expected_spectrum": ("information_mode", values[::-1].clip(min=0)),
            "observed_spectrum": (
                "information_mode",
                np.linalg.eigvalsh(observed)[::-1],
            ),
            "least_information_ratio": ratios[0],
            "greatest_information_ratio": ratios[-1],
            "distance_to_optimum": np.linalg.norm(
                samples["score"].values * slopes @ whitening
            ),
        }
    )


def lines(result: xr.Dataset) -> Iterator[str]:
    if "observed_spectrum" not in result:
        return
    least, most = (
        float(result[f"{end}_information_ratio"]) for end in ("least", "greatest")
    )
    words = f"The observed information is {least:.2g} to {most:.2g} times the expected"
    if (distance := float(result["distance_to_optimum"])) > AWAY:
        yield f"{words}, but this point is {distance:.2g} standard errors from a best fit."
    elif least <= 0:
        yield f"{words}: this is a stationary point of the likelihood, but no maximum."
    elif least < 1 / AGREE or most > AGREE:
        yield f"{words}, so standard errors are a poor guide here: profile."
    else:
        yield f"{words}."
