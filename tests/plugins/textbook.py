"""Small models whose answers are known, for the methods that lead to a decision."""

import identframe as idf

TIMES = [0.25, 0.5, 1, 2, 3, 4, 6, 8, 12, 24]


def oral(**parameters):
    """One compartment, dosed by mouth."""
    rates = {"A": "-ka*A", "C": "ka*A/V - ke*C"}
    parameters = {"ka": 1.5, "ke": 0.2, "V": 10} | parameters
    return idf.ODEModel(rates, {"A": 1}, ["C"], parameters, TIMES)


def expression():
    """A protein made from its mRNA. Only the protein is measured."""
    rates = {"m": "a - d*m", "p": "b*m - e*p"}
    return idf.ODEModel(rates, {}, ["p"], {"a": 2, "d": 0.9, "b": 3, "e": 0.1}, TIMES)


def sampled(model, n=64):
    return idf.sample(model.refined(), "sobol", n=n, jacobian=True)


def interpreted(model, method, n=64, **options):
    return idf.interpret(sampled(model, n), method, model=model, **options)
