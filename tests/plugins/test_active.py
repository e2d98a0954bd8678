import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import identframe as idf


def active(model, n=1024, sampler="sobol", seed=0, **options):
    model = idf.load(model) if isinstance(model, str) else model
    samples = idf.sample(model, sampler, n=n, seed=seed, jacobian=True)
    return idf.reduce(samples, "active", **options)


def matrix(result):
    directions = result["directions"].values
    return directions * result["spectrum"].values @ directions.T


@pytest.mark.parametrize(
    ("name", "count"), [("example1", 1), ("example2", 2), ("example3", 2)]
)
def test_the_examples_match_their_integrals(name, count, reference):
    expected, result = reference(name), active(name, 4096, scaling="none")
    # Sobol's error at 4,096 points is about 1e-4 for such smooth functions.
    assert matrix(result) == pytest.approx(np.array(expected["C_mean"]["matrix"]), rel=2e-3)
    assert result["dimension"] == count
    scaled = active(name, 4096, output_scaling="none")
    boxed = expected["C_mean_box_scaled_to_minus1_1"]["matrix"]
    assert matrix(scaled) == pytest.approx(np.array(boxed), rel=2e-3)


@pytest.mark.parametrize(("name", "regime"), [("siwr", "normal"), ("siwr_fast", "fast")])
def test_siwr_and_its_cost_match_quadrature(name, regime, reference):
    model, expected = idf.load(name), reference("siwr_subspace")[regime]
    for each, letter in ((model, "y"), (model.cost(), "q")):
        samples = idf.sample(each, "sobol", n=1024, jacobian=True)
        for label, scaling in (("raw", "none"), ("box_scaled", "range")):
            result = idf.reduce(
                samples,
                "active",
                parameter_scaling=scaling,
                output_scaling="none",
                bootstrap=0,
            )
            # The reference moves by up to 21% with a Latin hypercube of 500.
            wanted = expected[f"C_{letter}_{label}"]["eigenvalues"]
            assert result["spectrum"].values == pytest.approx(wanted, rel=0.1)


def test_the_average_follows_the_samplers_density():
    model = idf.AlgebraicModel({"y": "a**2/2"}, {"a": (-1, 1)})
    assert active(model, scaling="none")["spectrum"] == pytest.approx(1 / 3, rel=1e-3)
    # A normal of deviation 1/3 cut at three deviations has variance 0.973/9.
    normal = active(model, 8192, "normal", scaling="none")
    assert normal["spectrum"] == pytest.approx(0.973 / 9, rel=0.05)


def test_bootstrap_intervals_hold_the_truth_and_shrink():
    model = idf.AlgebraicModel({"y": "a**2/2 + b**2/4"}, {"a": (-1, 1), "b": (-1, 1)})
    truth, hits = np.array([1 / 3, 1 / 12]), []
    for seed in range(20):
        few = active(model, 200, "uniform", seed, scaling="none")
        lower, upper = few["spectrum_interval"].values.T
        hits.append((lower < truth) & (truth < upper))
    assert np.mean(hits) > 0.8
    many = active(model, 3200, "uniform", scaling="none")
    shrunk = few["subspace_error"][0, 1] / many["subspace_error"][0, 1]
    assert shrunk == pytest.approx(4, rel=0.4)


def test_failed_runs_are_left_out_counted_and_located():
    model = idf.FunctionModel(
        lambda a, b: np.nan if a > 0.75 else a**2 + b, {"a": (0, 1), "b": (0, 1)}
    )
    result = active(model, 256, scaling="none")
    assert matrix(result) == pytest.approx(np.array([[0.75, 0.75], [0.75, 1]]), rel=5e-3)
    assert "(25%), at large a" in result.idf.summary()
    assert np.isnan(result["effective"].values[~result["ok"].values]).all()


@given(st.integers(-9, 9))
def test_units_do_not_decide(power):
    unit = 10.0**power
    model = idf.AlgebraicModel(
        {"y": "a + b/u"}, {"a": (0, 1), "b": (0, 2 * unit)}, constants={"u": unit}
    )
    result = active(model, 8)
    assert result["directions"].values[:, 0] == pytest.approx(np.array([1, 2]) / 5**0.5)
    assert result.idf.table()["share"].tolist() == pytest.approx([0.2, 0.8])
    assert "over their ranges" in result.idf.summary()


@given(st.integers(0, 1000))
def test_the_sign_is_the_same_for_every_seed(seed):
    model = idf.AlgebraicModel({"y": "(a - 2*b)**2"}, {"a": (-1, 1), "b": (-1, 1)})
    result = active(model, 16, "uniform", seed)
    assert result["directions"].values[:, 0] == pytest.approx(np.array([-1, 2]) / 5**0.5)


def test_a_few_steep_runs_are_named_and_the_stable_answer_shown():
    model = idf.AlgebraicModel(
        {"y": "a + exp(200*(b - 0.995))"}, {"a": (0, 1), "b": (0, 1)}
    )
    result = active(model)
    assert result["directions"].values[:, 0] == pytest.approx([0, 1], abs=0.01)
    assert result["stable_directions"].values[:, 0] == pytest.approx([1, 0], abs=0.01)
    assert "at large b" in result.idf.summary()
    assert "stable answer" in result.idf.summary()
    trimmed = idf.reduce(result, "active", trim=0.05)
    assert trimmed["spectrum"].values == pytest.approx(result["stable_spectrum"].values)
    assert not trimmed["dominated"]
    assert not active("example2")["dominated"]


def test_streamed_samples_give_the_same_average():
    model = idf.load("example3")
    streamed = idf.sample(model, "sobol", n=1024, jacobian="average")
    assert matrix(idf.reduce(streamed, "active")) == pytest.approx(matrix(active(model)))
    with pytest.raises(idf.InputError, match="jacobian=True"):
        idf.reduce(streamed, "active", scaling="none")


def test_points_that_do_not_fill_the_ranges_are_refused():
    with pytest.raises(idf.InputError, match="do not fill"):
        idf.reduce(idf.fit(idf.load("product"), jacobian=True), "active")


def test_a_flat_model_has_no_active_direction():
    model = idf.AlgebraicModel({"y": "0*a + 1"}, {"a": 1})
    result = idf.interpret(active(model, 32), "surface", model=model)
    assert result["dimension"] == 0
    assert result["surface_error"] == 0


@pytest.mark.parametrize("scaling", ["range", "log", "none"])
def test_inverse_undoes_transform(scaling):
    result = active("two_compartment", 16, scaling=scaling, dimension=2)
    effective = result.idf.transform(theta=result["theta"])
    assert effective.values == pytest.approx(result["effective"].values)
    theta = result.idf.inverse(effective, result["redundant"])
    assert theta.values == pytest.approx(result["theta"].values)


def test_a_linear_combination_is_matched_exactly(tmp_path):
    model = idf.load("example1")
    idf.interpret(active(model), "surface", model=model).idf.save(tmp_path / "s.nc")
    result = idf.load(tmp_path / "s.nc")
    assert result["projection_error"] < 1e-12
    predicted = result.idf.predict(result.idf.transform(theta=[0.3, 1]))
    assert predicted.item() == pytest.approx(np.exp(1.3), rel=1e-5)
    with pytest.warns(idf.IdentframeWarning, match="outside"):
        result.idf.predict([9.0])


def test_a_curved_combination_has_a_good_surface_and_a_bad_projection(reference):
    model, expected = (
        idf.load("example2"),
        reference("example2")["checks"]["correct_direction"],
    )
    reduction = active(model, 8192, scaling="none")
    result = idf.interpret(reduction, "surface", model=model, dimension=1)
    assert result["projection_error"] == pytest.approx(
        expected["ridge_rms_error_over_std"], abs=0.03
    )
    assert result["explained"].sel(leading=1) == pytest.approx(
        expected["r2_of_degree_5_summary"], abs=0.005
    )


def test_the_surface_is_judged_on_runs_that_it_has_not_seen():
    result = active("example1", 64)
    result["y"].values[result["held_out"].values] += 100
    assert idf.interpret(result, "surface")["surface_error"] > 1


def test_plots_show_what_they_are_asked_for():
    model = idf.load("example3")
    result = idf.interpret(active(model, 64), "surface", model=model)
    for kind in (
        "spectrum",
        "loadings",
        "summary2",
        "surface",
        "projection",
    ):
        assert result.idf.plot(kind).axes[0].has_data()
    for against, expected in (
        ("f2", result["y"][:, 1]),
        (model.cost(), model.cost().evaluate(result["theta"])[:, 0]),
    ):
        dots = result.idf.plot("summary", against=against).axes[0].collections[0]
        assert np.array(dots.get_offsets())[:, 1] == pytest.approx(np.array(expected))
    with pytest.raises(idf.InputError, match=r"model.cost\(\)"):
        result.idf.plot("summary", against="cost")


def test_the_cell_cycle_has_seven_null_directions(reference):
    result = active(idf.load("cell_cycle"), 28, "lhs", scaling="log", bootstrap=0)
    null = np.array([*reference("cell_cycle")["null_directions_log"].values()], float)
    roots = np.sqrt(result["spectrum"].values / result["spectrum"].values[0])
    # The gradients are good to about 100 times the solver's tolerance of 1e-8.
    assert roots[17] < 1e-6 < roots[16] / 10
    assert null @ result["directions"].values[:, :17] == pytest.approx(0, abs=0.01)


@pytest.mark.slow
def test_two_directions_explain_most_of_the_cell_cycles_period():
    result = idf.interpret(
        active(idf.load("cell_cycle").replace(rtol=1e-5), 400, "lhs"),
        "surface",
        dimension=2,
    )
    assert result["stable_explained"].sel(leading=2) > 0.8
    assert "small Vde" in result.idf.summary()


def test_a_surrogates_error_is_no_direction():
    rng = np.random.default_rng(0)
    a, b, c = theta = 2 ** rng.uniform(-1, 1, (3, 200))
    a[:] = rng.choice([0.5, 2], 200)
    result = idf.reduce(idf.from_runs(theta.T, a * b / (1 + c)), "active")
    assert result["dimension"] == 2
    assert "lower bound" in result.idf.summary()


def test_two_levels_add_no_direction():
    grid = np.stack(np.meshgrid(*[[0.5, 2.0]] * 5), axis=-1).reshape(-1, 5)
    theta = np.tile(grid, (3, 1))
    powers = [[4, -1, -1, 1, 0], [-2, 0.5, 0.5, 0, -0.5], [2, 0, 0, 1, 0]]
    y = np.exp(np.log(theta) @ np.transpose(powers))
    assert idf.reduce(idf.from_runs(theta, y), "active")["dimension"] == 3
