"""Ranges that nobody chose are cut where they overshoot, and only there."""

from typing import ClassVar

import numpy as np
import pytest

import identframe as idf


def decay(energy, make=idf.AlgebraicModel):
    times = np.array([10.0, 30, 60, 120, 300, 600])
    parameters = {"A": 2e9, "Ea": energy, "c0": 0.1}
    if make is idf.AlgebraicModel:
        return make(["c0*exp(-t*A*exp(-Ea/2478))"], parameters, times)
    return make(lambda A, Ea, c0: c0 * np.exp(-times * A * np.exp(-Ea / 2478)), parameters)


@pytest.mark.parametrize("make", [idf.AlgebraicModel, idf.FunctionModel])
def test_an_activation_energy_is_explored_where_the_experiment_sees_it(make):
    result = idf.analyze(decay(65_000, make), "sfim", n=128)
    verdicts = result.idf.to_dict()["parameters"]
    assert verdicts == {"A": "combined", "Ea": "combined", "c0": "identifiable"}
    assert result["sfim"]["upper"].values.tolist()[::2] == [4e9, 0.2]
    assert "narrowed: Ea 6" in result.idf.summary()


def test_a_subclass_that_takes_only_batches_is_narrowed_too():
    class Decay(idf.Model):
        parameters: ClassVar = {"A": 2e9, "Ea": 65_000, "c0": 0.1}

        def evaluate(self, theta):
            A, Ea, c0 = theta.T[..., None]
            return c0 * np.exp(-np.array([10, 30, 100, 300]) * A * np.exp(-Ea / 2478))

    assert idf.analyze(Decay(), "sfim", n=64)["sfim"]["dimension"] == 2


def test_a_declared_range_is_kept():
    wide = idf.Parameter(65_000, range=(32_500, 130_000))
    result = idf.analyze(decay(wide), "sfim", n=64)
    assert result["sfim"]["upper"].sel(parameter="Ea") == 130_000


def test_a_steep_parameter_keeps_its_range_if_no_verdict_gains():
    model = idf.AlgebraicModel(["a*sin(w*t)"], {"a": 1, "w": 3}, np.linspace(1, 9, 40))
    assert idf.analyze(model, "sfim", n=64)["sfim"]["upper"].values.tolist() == [2, 6]


@pytest.mark.parametrize("room", [20, 293.15])
def test_the_zero_of_a_temperature_scale_does_not_decide(room):
    parameters = {"room": room, "rise": 0.3, "tau": 400}
    times = np.arange(0, 1500, 100)
    model = idf.AlgebraicModel(["room + rise*(1 - exp(-t/tau))"], parameters, times)
    assert idf.analyze(model, "sfim", n=64)["sfim"]["dimension"] == 3
