import mpmath
import pytest
import sympy as sp
from hypothesis import given, settings
from hypothesis import strategies as st

import identframe as idf
from identframe.numerics.formulas import Points

a, b, x = map(idf.symbol, "abx")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a^2*b", a**2 * b),
        ("-a^2", -(a**2)),
        ("1/2*a", a / 2),
        ("1e-3*a", 0.001 * a),
        ("a\n + b", a + b),
        ("log(32, 2)", 5),
        ("2*pi", 2 * sp.pi),
        ("7 % 4", 3),
        ("sqrt(True)", 1),
        ("a if x > 1 else b", sp.Piecewise((a, x > 1), (b, True))),
        ("x > 1 & x < 2", (x > 1) & (x < 2)),
        ("1 < x <= 2", (x > 1) & (x <= 2)),
        ("~a | x > 1", sp.Eq(a, 0) | (x > 1)),
        ("a*(x > 1)", a * sp.Piecewise((1, x > 1), (0, True))),
    ],
)
def test_text_means_what_a_modeller_means(text, expected):
    assert sp.simplify(idf.parse(text, "abx", condition=True)) == sp.simplify(expected)


@pytest.mark.parametrize(
    "text",
    [
        "sqrt(a, 2)",
        "__import__('os').system('true')",
        "a.real",
        "a[0]",
        "(lambda: 1)()",
        "'a'",
        "2a",
        "a b",
        "a(b)",
        "0,5*a",
        "",
        "a # + b",
        "1/0",
        "1 % 0",
        "Abs(asin(2))",
        "sqrt(-1)",
        "Piecewise(a, b)",
        "E*a",
    ],
)
def test_anything_but_mathematics_is_refused(text):
    with pytest.raises(idf.ModelError, match="The expression"):
        idf.parse(text, "ab")


@pytest.mark.parametrize(
    "text",
    [
        "9**9**9",
        "a**10**9",
        "((9**999)**999)**999",
        "((a**999)**999)**999",
        "(9*a)**999",
        "exp(exp(exp(100)))",
        "factorial(10**9)",
        "1e999",
        "(a/1e9)^40",
        "erfc(gamma(gamma(~ 999 != gamma(gamma(~ 999 != a)))))",
        "a*(" + " + ".join(f"(a > {i})" for i in range(30)) + " > a)",
        "sinh(" * 14 + "a" + ")" * 14,
        "(" * 500 + "a" + ")" * 500,
        "-" * 5000 + "a",
        "a+" * 60_000 + "a",
    ],
    ids=lambda text: text[:20],
)
def test_input_past_a_limit_is_refused(text):
    with pytest.raises(idf.ModelError):
        idf.parse(text, "a")


@pytest.mark.parametrize(
    "text",
    [
        "exp(sqrt(csch(csch(csch(cbrt(ln(a)))))))",
        "asinh(tanh(csch(erf(sech(Max(Abs(a*csch(a)), a))))))",
        "sqrt(1/asinh(sqrt(csch(erfc(coth(csch(sqrt(a))))))))",
        "tanh((1 + sqrt(a))^40/1e18)",
    ],
)
def test_nested_functions_are_not_split_into_complex_parts(text):
    """That took sympy minutes."""
    exact = sp.lambdify(
        "a", sp.parse_expr(text.replace("^", "**"), evaluate=False), "mpmath"
    )
    model = idf.AlgebraicModel({"y": text}, {"a": 3})
    assert model.evaluate().item() == pytest.approx(float(exact(3)))
    assert model.jacobian().item() == pytest.approx(float(mpmath.diff(exact, 3)))
    expression = idf.parse(text, "a")
    assert idf.parse(idf.to_text(expression), "a") == expression
    assert Points("a", [[3]]).values([expression]).item() == pytest.approx(exact(3))


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("np.exp(-a)", r"write exp\("),
        ("a*time", "called t"),
        ("e^a", "write exp"),
        ("ifelse(a > 1, a, 1)", "a if condition else b"),
    ],
)
def test_other_languages_are_told_the_spelling_here(text, advice):
    with pytest.raises(idf.ModelError, match=advice):
        idf.parse(text, "a")


def test_a_long_sum_is_not_deep_nesting():
    names = [f"k{i}" for i in range(900)]
    assert len(idf.parse(" + ".join(names), names).args) == 900


def test_a_misspelt_name_gets_the_nearest():
    with pytest.raises(idf.ModelError, match=r"'kcta'.*Did you mean 'kcat'"):
        idf.parse("kcta*E", ["kcat", "E"])


@given(st.lists(st.text(min_size=1, max_size=6), min_size=2, max_size=2, unique=True))
def test_any_name_reads_back(names):
    first, second = map(idf.symbol, names)
    expression = sp.exp(first) / (second + 2) + sp.E
    assert idf.parse(idf.to_text(expression), names) == expression


PIECES = "a b 1 0 2.5 + - * / ^ ( ) , < == & ~ exp Max Piecewise Mod if else True %"


@settings(max_examples=400)
@given(st.lists(st.sampled_from(PIECES.split()), max_size=10).map(" ".join) | st.text())
def test_any_text_parses_or_gets_a_model_error(text):
    try:
        expression = idf.parse(text, "ab")
    except idf.ModelError:
        return
    assert expression.free_symbols <= {a, b}
