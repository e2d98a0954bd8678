"""Multisite phosphorylation: three of six rates matter (Evangelou et al., section 2).

Finds the effective parameters from runs alone, checks the textbook ones against them,
estimates those from new behaviours, and counts the combinations that do not matter.
"""

import identframe as idf

KAPPA = [
    "0.66*kf1*kcat1/(kr1 + kcat1)",
    "0.66*kf2*kcat2/(kr2 + kcat2)",
    "kcat2/(kr2 + kcat2)",
]

model = idf.load("msp")
maps = idf.reduce(idf.sample(model, "uniform", n=4000), "dmaps")
maps.idf.plot("residuals").savefig("msp_residuals.png")

check = idf.interpret(maps, "candidates", formulas=KAPPA)
print(check.idf.summary())
check.idf.plot("coordinates").savefig("msp_coordinates.png")
check.idf.plot("determinants").savefig("msp_determinants.png")

learned = idf.interpret(maps, "harmonics", formulas=KAPPA)
learned.idf.plot("predicted").savefig("msp_predicted.png")
estimate = learned.idf.predict(y=model.evaluate(), to="formulas")
print("κ1, κ2 and π from the nominal behaviour:", estimate.values.round(4))

level_set = idf.reduce(idf.sample(model, "level_set"), "dmaps")
print("Combinations that do not matter:", int(level_set["dimension"]))
