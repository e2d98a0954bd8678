"""Can case counts tell direct from waterborne cholera? (Brouwer and Eisenberg 2018)

Give a CSV file of days and case counts, such as the paper's for Angola in 2006, to fit
those in the place of the simulated outbreak: python cholera.py cases.csv
"""

import sys

import pandas as pd

import identframe as idf

for name in ("siwr", "siwr_fast"):
    model = idf.load(name).replace(noise=10)
    print(f"\n{name}, read without error but trusted only to 10 cases")
    local = idf.reduce(idf.sample(model, "nominal", jacobian=True), "sfim")
    print(local.idf.summary())
    profile = idf.profile(model, parameters=["betaW", "betaI + betaW"], starts=4)
    print(profile.idf.summary())
    figure = profile.idf.plot("relationships", parameter="betaW", other="betaI")
    figure.savefig(f"{name}-relationships.png")

model = idf.load("siwr").replace(derived={"R0": "(betaI + betaW)/gamma"})
if sys.argv[1:]:
    cases = pd.read_csv(sys.argv[1], names=["time", "y"], header=0)
else:
    counts = model.replace(noise="20%").likelihood.simulate(seed=0).round()
    cases = pd.DataFrame({"time": model.observations["time"], "y": counts})

for title, measured in {
    "weighted": model.with_data(cases.assign(sd=cases["y"].clip(1) ** 0.5), sd="sd"),
    "ordinary": model.with_data(cases),
}.items():
    profile = idf.profile(measured)
    print(f"\nThe outbreak by {title} least squares\n{profile.idf.summary()}")
    profile.idf.plot("profiles").savefig(f"cholera-{title}-profiles.png")
    profile.idf.plot("data").savefig(f"cholera-{title}-fit.png")
