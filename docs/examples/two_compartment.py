"""Two compartments: kernels against networks (Evangelou et al., appendix E).

Needs the extra `neural`.
"""

import identframe as idf

BETA = ["p10 + p12", "p20 + p21", "p12*p21"]

model = idf.load("two_compartment")
maps = idf.reduce(idf.sample(model, "uniform", n=2000), "dmaps")
print(maps.idf.summary())
for method in ("harmonics", "neural"):
    learned = idf.interpret(maps, method, formulas=BETA)
    print(method, learned.idf.table()["rms"]["effective", "formulas"], sep="\n")

level_set = idf.reduce(idf.sample(model, "level_set"), "dmaps")
print(level_set.idf.summary())
level_set.idf.plot(color=["p12", "p21"]).savefig("two_compartment_level_set.png")
