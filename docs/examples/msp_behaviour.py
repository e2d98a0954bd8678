"""Behaviour from effective parameters, and where that cannot be undone (section 2.4).

Over a wider range the reduced model has twins: (κ2, κ1, π κ1/κ2) acts like (κ1, κ2, π).
"""

import identframe as idf

NAMES = ["kappa1", "kappa2", "pi"]

model = idf.load("msp_reduced")
learned = idf.interpret(idf.sample(model, n=2048), "harmonics", formulas=NAMES)
print("Predicted:", learned.idf.predict(formulas=model.nominal).values.round(4))
print("Solved:   ", model.evaluate().round(4))
learned.idf.plot("predicted", source="formulas").savefig("msp_behaviour.png")

wide = {"kappa1": (0.2, 0.55), "kappa2": (0.2, 0.55), "pi": (0.3, 0.8)}
samples = idf.sample(model.replace(parameters=wide), n=1024)
check = idf.interpret(samples, "candidates", formulas=NAMES)
print(check.idf.summary())
check.idf.plot("determinants").savefig("msp_twin.png")
