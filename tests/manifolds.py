"""Clouds and models of known dimension, for the methods that learn from runs."""

from functools import cache

import numpy as np
from scipy.stats import spearmanr

import identframe as idf

KAPPA = [
    "0.66*kf1*kcat1/(kr1 + kcat1)",
    "0.66*kf2*kcat2/(kr2 + kcat2)",
    "kcat2/(kr2 + kcat2)",
]
BETA = ["p10 + p12", "p20 + p21", "p12*p21"]


@cache
def runs(name, n=2000, seed=0):
    return idf.sample(idf.load(name), "uniform", n=n, seed=seed)


@cache
def maps(name, n=2000):
    return idf.reduce(runs(name, n), "dmaps")


def held_out(result):
    return result.isel(sample=result["held_out"].values)


def rank_correlation(a, b):
    return abs(spearmanr(a, b).statistic)


def k_eff(samples):
    kf, kr, kcat = samples["theta"].values.T
    return 0.66 * kf * kcat / (kr + kcat)


def cloud(function, lower, upper, n=2000, noise=0.0, seed=0):
    """Runs of `function(*parameters)`, with noise as a share of each column's spread."""
    rng = np.random.default_rng(seed)
    theta = rng.uniform(lower, upper, (n, len(lower)))
    y = np.column_stack(function(*theta.T))
    return idf.from_runs(theta, y + noise * y.std(axis=0) * rng.normal(size=y.shape))


def roll(**options):
    def rolled(angle, height, _):
        return angle * np.cos(angle), height, angle * np.sin(angle)

    return cloud(rolled, [1.5 * np.pi, 0, 0], [4.5 * np.pi, 21, 1], **options)


def damped_wave(**options):
    def wave(a, b, _):
        return [np.exp(-a * t) * np.sin(b * t) for t in np.linspace(0.25, 6, 24)]

    return cloud(wave, [0.1, 1, 0], [1, 4, 1], **options)


def circle(turns=1.0, **options):
    return cloud(lambda t: (np.cos(t), np.sin(t)), [0], [turns * 2 * np.pi], **options)
