"""What two views share (Evangelou et al., section 2.7 and appendix B.8)."""

import numpy as np

import identframe as idf

rng = np.random.default_rng(0)

# A square and a spiral share z = a + b², and c belongs to the spiral alone.
a, b, c = rng.uniform(-0.5, 0.5, (3, 2000))
spiral = (c / 2 + (a + b**2) / 4 + 1 / 3) * np.exp(2j * np.pi * c)
samples = idf.from_runs(np.c_[a, b], np.c_[spiral.real, spiral.imag], ["a", "b"])
result = idf.reduce(samples, "jsf")
print(result.idf.summary())
result.idf.plot(color="a + b**2").savefig("spiral.png")

# Four species at twenty times, with the later half of the readings replaced by noise.
# The rate comes first. With scaling="none", as in the paper, it is all that is found.
model = idf.load("enzyme").replace(
    outputs=["S0", "S1", "ES0", "E"], times=np.arange(1, 21) / 2
)
clean = idf.sample(model, "uniform", n=2000).sortby("time")
y = clean["y"].values.copy()
y[:, 40:] = rng.uniform(y[:, 40:].min(axis=0), y[:, 40:].max(axis=0), (2000, 40))
result = idf.reduce(idf.from_runs(clean["theta"], y, model.parameters), "jsf")
print(result.idf.summary())
result.idf.plot(color="kf*kcat/(kr + kcat)").savefig("noisy_enzyme.png")
