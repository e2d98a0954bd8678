"""Seeded random models whose identifiable combinations are known by construction.

An exact model is a set of pools, each filled and drained at a planted formula's rate.
An approximate one holds real fast steps, whose quasi-steady state gives the formulas.
"""

import itertools
from dataclasses import dataclass

import numpy as np
import sympy as sp

import identframe as idf
from identframe.numerics.formulas import Points, count_independent

CONSTANTS = {"R": 8.314, "T": 0.31, "L": 2.7, "W": 1.35}

#: The forms that are planted, by family. Each letter from a to e becomes a parameter.
FORMS = {
    "product": ["a", "a*b", "a/b", "a*b/c", "a*b*c/d", "a*b**2"],
    "sum": ["a + b", "a + b + c", "a + 2*b", "1/a + 1/b", "a + b*c", "a*b + c*d"],
    "quotient": ["a*b/(b + c)", "(a + b)/c", "a/(b + c + d)", "a*(1 + b/c)"],
    "nested": [
        "(a + b)*c/(a + d)",
        "a*b/((c + d)*(b + d))",
        "a*b*c/(d*e + d*c + b*c)",
        "a + b*c/(c + d)",
        "(a*b + c*d)/(b + d)",
        "a*b + a*c + b*c",
    ],
    "exp": ["a*exp(-b)", "a*exp(-b/c)", "a*(1 - exp(-b*c))", "a/(1 + exp(b - c))"],
    "log": ["a*log(1 + b)", "3 + a + log(b)", "a*log(1 + b/c)"],
    "sqrt": ["a*sqrt(b)", "a + sqrt(b*c)", "sqrt(a**2 + b**2)/c"],
    "power": ["a**b", "a*b**c", "a/(1 + b**c)", "a*(b/c)**d"],
    "constant": ["a*exp(-b/(R*T))", "a*(1 + L/b)", "a*L + b", "a*W**b", "a*L/(b + L)"],
}

#: The chance that a letter is a parameter which an earlier formula holds too.
SHARING = 0.2
#: How much faster than the rest the fast steps are.
SPEEDS = (1e4, 1e5)

#: Fast mechanisms that turn A into B: reactions, and the formulas they leave. Letters in
#: f, g, h, i are fast rates and those in a, b, c slow ones; U and V are intermediates.
MECHANISMS = {
    "intermediate": (["A -> U; a", "U -> A; f", "U -> B; g"], ["a*g/(f + g)"]),
    "pre-equilibrium": (["A -> U; f", "U -> A; g", "U -> B; a"], ["a*f/(f + g)"]),
    "two intermediates": (
        ["A -> U; a", "U -> A; f", "U -> V; g", "V -> U; h", "V -> B; i"],
        ["a*g*i/(f*h + f*i + g*i)"],
    ),
    "branch": (["A -> U; a", "U -> B; f", "U -> V; g"], ["a", "f/g"]),
    "two exits": (
        ["A -> U; f", "U -> A; g", "A -> B; a", "U -> B; b"],
        ["(a*g + b*f)/(f + g)"],
    ),
    "bypass": (
        ["A -> U; a", "U -> A; f", "U -> B; g", "A -> B; b"],
        ["b + a*g/(f + g)"],
    ),
    "binding": (["A -> U; f*L", "U -> A; g", "U -> B; a"], ["a*f*L/(f*L + g)"]),
    "warm": (
        ["A -> U; a*exp(-b/(R*T))", "U -> A; f", "U -> B; g"],
        ["a*exp(-b/(R*T))*g/(f + g)"],
    ),
    "order": (["A -> U; a*W**b", "U -> B; f"], ["a*W**b"]),
    "diffusion": (
        ["A -> U; a*sqrt(b)", "U -> A; f", "U -> B; g"],
        ["a*sqrt(b)*g/(f + g)"],
    ),
}


@dataclass(frozen=True)
class Planted:
    model: idf.Model
    formulas: list[sp.Expr]
    #: The form or mechanism that each formula came from.
    kinds: list[str]


def planted(seed, exact=True, size=None):
    """A model with about `size` parameters; 4 to 40, evenly in the logarithm, if unset."""
    rng = np.random.default_rng([seed, exact])
    size = size or round(4 * 10 ** rng.uniform())
    return (_exact if exact else _approximate)(rng, size)


def _exact(rng, size):
    while True:
        nominal, formulas, kinds = {}, [], []
        while len(nominal) < size:
            form = str(rng.choice(FORMS[rng.choice(list(FORMS))]))
            pattern = idf.parse(form, [*"abcde", *CONSTANTS])
            letters = [s for s in map(idf.symbol, "abcde") if pattern.has(s)]
            names = _draw_names(rng, len(letters), nominal)
            if len(nominal) + sum(name not in nominal for name in names) > size:
                continue
            nominal |= {n: rng.uniform(0.6, 1.6) for n in names if n not in nominal}
            renaming = dict(zip(letters, map(idf.symbol, names), strict=True))
            formulas.append(pattern.xreplace(renaming))
            kinds.append(form)
        theta = np.array(list(nominal.values())) * rng.uniform(0.9, 1.1, (5, size))
        points = Points(list(nominal), theta, constants=CONSTANTS)
        if count_independent(points.gradients(formulas)) == len(formulas) < size:
            break

    # Each pool feeds the next, so that no reading depends on one formula alone.
    pools = [f"x{i}" for i in range(len(formulas))]
    typical = np.median(points.values(formulas), axis=0)
    rates = {
        pool: formula / float(f"{value:.2g}") * (1 - idf.symbol(pool))
        + idf.symbol(pools[i - 1]) / 5
        for i, (pool, formula, value) in enumerate(
            zip(pools, formulas, typical, strict=True)
        )
    }
    model = idf.ODEModel(
        rates=rates,
        initial={},
        outputs={f"y{i}": pool for i, pool in enumerate(pools)},
        parameters=_shuffled(rng, nominal),
        constants=CONSTANTS,
        times=[0.25, 0.7, 2],
    )
    return Planted(model, formulas, kinds)


def _draw_names(rng, count, taken):
    old = [str(name) for name in rng.permutation(list(taken))]
    new = (f"p{i}" for i in itertools.count(len(taken) + 1))
    return [
        old.pop() if old and rng.uniform() < SHARING else next(new) for _ in range(count)
    ]


def _approximate(rng, size):
    nominal, formulas, kinds, reactions, initial, outputs = {}, [], [], [], {}, {}
    speed = np.exp(rng.uniform(*np.log(SPEEDS)))
    for index in itertools.count():
        kind = str(rng.choice(list(MECHANISMS)))
        steps, slow = MECHANISMS[kind]
        laws = [idf.parse(s.split(";")[1], [*"abfghi", *CONSTANTS]) for s in steps]
        letters = [x for x in "abfghi" if any(law.has(idf.symbol(x)) for law in laws)]
        if len(nominal) + len(letters) > min(size + 2, 40) and len(nominal) >= 4:
            break
        renaming = {idf.symbol(x): idf.symbol(f"{x}{index}") for x in letters}
        for letter in letters:
            scale = speed if letter in "fghi" else 1
            nominal[f"{letter}{index}"] = scale * rng.uniform(0.6, 1.6)
        for step, law in zip(steps, laws, strict=True):
            source, product = (f"{step[place]}{index}" for place in (0, 5))
            rate = idf.to_text(law.xreplace(renaming))
            reactions.append(f"{source} -> {product}; ({rate})*{source}")
        formulas += [idf.parse(f, [*letters, *CONSTANTS]).xreplace(renaming) for f in slow]
        kinds += [kind] * len(slow)
        initial[f"A{index}"] = 1
        outputs[f"y{index}"] = f"B{index}"
    model = idf.ODEModel.from_reactions(
        reactions,
        initial=initial,
        outputs=outputs,
        parameters=_shuffled(rng, nominal),
        constants=CONSTANTS,
        times=[0.3, 0.6, 1, 1.5, 2.5],
    )
    return Planted(model, formulas, kinds)


def _shuffled(rng, nominal):
    return {str(name): float(nominal[name]) for name in rng.permutation(list(nominal))}
