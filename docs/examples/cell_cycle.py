"""Which parameters set the period of the cell cycle? (Brouwer and Eisenberg 2018)

The 24 parameters range over 75-125% of their values. Part of that box has no stable
cycle, and a few runs near its edge are steep enough to carry the average. The paper
takes 1,000 runs; these 160 at a loose tolerance show the same in a few seconds.
"""

import identframe as idf

model = idf.load("cell_cycle")
period = model.evaluate()[0]
print(f"The period is {period:.6f} h. Its largest elasticities:")
elasticities = dict(
    zip(model.parameters, model.jacobian()[0] * model.nominal / period, strict=True)
)
for name in sorted(elasticities, key=lambda name: -abs(elasticities[name]))[:5]:
    print(f"  {name}: {elasticities[name]:+.6f}")

samples = idf.sample(model.replace(rtol=1e-5), "lhs", n=160, jacobian=True)
averaged = idf.reduce(samples, "active")
print(idf.interpret(averaged, "surface", dimension=2).idf.summary())
averaged.idf.plot("spectrum").savefig("cell-cycle-spectrum.png")
stable = idf.reduce(samples, "active", trim=0.05)
stable.idf.plot("summary2").savefig("cell-cycle-summary.png")
