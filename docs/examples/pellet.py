"""A catalyst pellet: one effective parameter, three regimes (Evangelou et al.).

The slopes show where η is 1, where it is 1/Φ and where it is B/Φ². Needs the extra
`neural`.
"""

import identframe as idf

result = idf.reduce(idf.sample(idf.load("pellet"), "uniform", n=2000), "cae")
print(result.idf.summary())
result.idf.plot("regimes").savefig("pellet_regimes.png")
result.idf.plot("level_sets").savefig("pellet_level_sets.png")
