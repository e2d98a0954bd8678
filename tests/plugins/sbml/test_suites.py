"""The SBML and PEtab test suites, and ten published problems.

Every `STRIDE`th case runs by default, and the rest under the marker `slow`.
"""

import libsbml
import numpy as np
import pandas as pd
import pytest
import yaml
from numpy.testing import assert_allclose
from scipy.optimize import least_squares

import identframe as idf
from tests.conftest import SHARED

DATA = SHARED / "data"
STRIDE = 6

pytestmark = [
    pytest.mark.usefixtures("shared"),
    pytest.mark.filterwarnings("ignore::identframe.IdentframeWarning"),
]


def cases(pattern, stride=STRIDE):
    return [
        pytest.param(
            path,
            id=str(path.relative_to(DATA).parent),
            marks=[pytest.mark.slow] * bool(i % stride),
        )
        for i, path in enumerate(sorted(DATA.glob(pattern)))
    ]


def check_time_course(path, source):
    stem = path.parent / path.parent.name
    lines = stem.with_name(f"{stem.name}-settings.txt").read_text().splitlines()
    settings = {
        key: value.replace(",", " ").split()
        for key, _, value in (line.partition(":") for line in lines)
    }
    document = libsbml.readSBML(str(path))
    sbml, outputs = document.getModel(), {name: name for name in settings["variables"]}
    for species in map(sbml.getSpecies, settings["amount"] + settings["concentration"]):
        if species is None:
            continue
        name, size = species.getId(), species.getCompartment()
        point = sbml.getCompartment(size).getSpatialDimensionsAsDouble() == 0
        is_amount = point or species.getHasOnlySubstanceUnits()
        outputs[name] = f"{name}*{size}^{(name in settings['amount']) - is_amount}"
    times, *expected = pd.read_csv(f"{stem}-results.csv").to_numpy(float).T
    model = idf.load(source, outputs=outputs, times=times)
    tolerances = (float(*settings[key]) for key in ("relative", "absolute"))
    assert_allclose(model.evaluate(), np.ravel(expected), *tolerances, equal_nan=False)


@pytest.mark.parametrize("path", cases("sbml-cases/*/*.xml"))
def test_sbml_case(path):
    check_time_course(path, path)


@pytest.mark.parametrize("path", cases("sbml-cases/00*/*.xml", 2 * STRIDE))
def test_sbml_case_as_level_2(path, tmp_path):
    document = libsbml.readSBML(str(path))
    if not document.setLevelAndVersion(2, 4, True):
        pytest.skip("Level 2 cannot express this model")
    libsbml.writeSBML(document, str(tmp_path / "model.xml"))
    check_time_course(path, tmp_path / "model.xml")


@pytest.mark.parametrize("path", cases("petab-suite/*/*/_????.yaml", STRIDE // 2))
def test_petab_case(path):
    solution = yaml.safe_load(path.with_stem(f"{path.stem}_solution").read_text())
    expected = pd.read_csv(path.with_name("_simulations.tsv"), sep="\t")["simulation"]
    model = idf.load(path)
    assert_allclose(model.evaluate(), expected, 0, solution["tol_simulations"])
    assert_allclose(model.log_likelihood(), solution["llh"], 0, solution["tol_llh"])
    for name, density in solution.get("log_prior", {}).items():
        value, prior = model.parameters[name].value, model.parameters[name].prior
        if prior is not None:
            assert_allclose(prior.logpdf(value), density, 0, 1e-12)


PROBLEMS = cases("petab-benchmarks/*/*.yaml", 2)
# Their tables were simulated at other values than their nominal ones.
SIMULATED_ELSEWHERE = ("Fujita_SciSignal2010", "Perelson_Science1996")


def simulated(path, model):
    table = pd.read_csv(path.with_name(f"simulatedData_{path.stem}.tsv"), sep="\t")
    if path.stem.startswith(("Blasi", "Liu")):  # in another order, or with more rows
        keys = ["observableId", "simulationConditionId", "time"]
        means = table.groupby(keys)["simulation"].mean()
        return means[pd.MultiIndex.from_frame(model.observations)].to_numpy()
    return table["simulation"].to_numpy()


@pytest.mark.parametrize("path", PROBLEMS)
def test_published_problem(path):
    index = pd.read_csv(DATA / "petab-benchmarks/index.csv", index_col="problem")
    row, model = index.loc[path.stem], idf.load(path)
    sizes = [len(model.rates), len(model.parameters), len(model.conditions)]
    assert sizes == [row.states, row.estimated_parameters, row.conditions]
    if not np.isnan(row.log_likelihood):
        # The published values carry their own solver's error.
        assert_allclose(model.log_likelihood(), row.log_likelihood, 1e-5)

    expected, theta = simulated(path, model), model.nominal
    sizes = np.abs(expected) + 1e-4 * np.abs(expected).max()
    if path.stem in SIMULATED_ELSEWHERE:
        logs = least_squares(
            lambda x: (model.evaluate(np.exp(x)) - expected) / sizes,
            np.log(theta),
            lambda x: model.jacobian(np.exp(x)) * np.exp(x) / sizes[:, None],
        ).x
        theta = np.exp(logs)
    # The tolerance of PEtab's own test suite.
    assert_allclose(model.evaluate(theta) / sizes, expected / sizes, 0, 1e-3)


@pytest.mark.parametrize("path", PROBLEMS)
def test_jacobian_agrees_with_differences_of_tight_solves(path):
    model = idf.load(path).refined()
    theta, outputs = model.nominal, model.observations["output"]
    slopes = model.jacobian() * theta
    peaks = pd.Series(abs(slopes).max(1)).groupby(outputs).transform("max").to_numpy()

    def error(step):
        shifts = step * np.diag(theta)
        change = model.evaluate(theta + shifts) - model.evaluate(theta - shifts)
        return np.max(abs(slopes.T - change / (2 * step)) / peaks)

    # Differences are off by about step**2 times the third derivative. Crauste's model
    # blows up within 1e-6 of its nominal point, so it needs the shorter step.
    assert any(error(step) < 1e-5 for step in (1e-4, 1e-9))
