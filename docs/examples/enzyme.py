"""One enzyme step: walking a level set (Evangelou et al., section 2.6).

Needs the extra `neural`.
"""

import numpy as np

import identframe as idf

model = idf.load("enzyme")
result = idf.reduce(idf.sample(model, "uniform", n=2000), "cae")
print(result.idf.summary())
result.idf.plot("coordinates", color="kf*kcat/(kr + kcat)").savefig("enzyme_rate.png")
result.idf.plot("level_sets").savefig("enzyme_level_sets.png")

here = result.idf.transform(theta=model.nominal)
walk = result.idf.inverse(here, np.linspace([-0.8, -0.5], [0.8, 0.5], 5))
print("Five sets of (kf, kr, kcat) with one behaviour:")
for theta, y in zip(walk.values, model.evaluate(walk.values), strict=True):
    print(" ".join(f"{value:8.5g}" for value in theta), "->", y.round(3))
