"""Examples 1 to 3 of Brouwer and Eisenberg (2018): the local and the averaged view.

`scaling="none"` gives the paper's raw matrices. Its averages are integrals over a box
of area 2, so they are twice these means.
"""

import dataclasses

import identframe as idf


def at(model, *values):
    """The model with other nominal values."""
    moved = zip(model.parameters.items(), values, strict=True)
    return model.replace(
        parameters={name: dataclasses.replace(p, value=v) for (name, p), v in moved}
    )


def eigenvalues(result):
    return ", ".join(f"{value:.6g}" for value in result["spectrum"].values.round(12))


for name, points in {
    "example1": [(0.3, 1)],
    "example2": [(0.3, 1)],
    "example3": [(1.95, 0.05), (0.05, 1.95)],
}.items():
    model = idf.load(name)
    print(f"\n{name}: {', '.join(model.describe()['Outputs'])}")
    for point in points:
        sample = idf.sample(at(model, *point), "nominal", jacobian=True)
        local = idf.reduce(sample, "sfim", scaling="none")
        print(f"Eigenvalues of the sFIM at {point}: {eigenvalues(local)}")

    samples = idf.sample(model, "sobol", n=4096, jacobian=True)
    averaged = idf.reduce(samples, "active", scaling="none")
    print(f"Eigenvalues of its average: {eigenvalues(averaged)}")
    surface = idf.interpret(averaged, "surface", model=model, dimension=1)
    print(surface.idf.summary())
    surface.idf.plot("summary").savefig(f"{name}-summary.png")
