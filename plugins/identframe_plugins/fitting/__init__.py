"""Maximum-likelihood fits, and profile likelihoods around them."""

import identframe as idf
from identframe_plugins.fitting.fit import Fit
from identframe_plugins.fitting.profile import Profile


@idf.hookimpl
def identframe_samplers() -> list[type[idf.Sampler]]:
    return [Fit, Profile]
