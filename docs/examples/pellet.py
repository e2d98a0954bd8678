"""A catalyst pellet: one effective parameter, three regimes (Evangelou et al.).

η is 1, 1/Φ or B/Φ², in different parts of the ranges. Needs the extra `neural`.
"""

import identframe as idf

model = idf.load("pellet")
result = idf.reduce(idf.sample(model, "uniform", n=2000), "cae")
print(result.idf.summary())
result.idf.plot("level_sets").savefig("pellet_level_sets.png")

regimes = idf.analyze(model, methods=["regimes"])["regimes"]
regimes.idf.plot().savefig("pellet_regimes.png")
