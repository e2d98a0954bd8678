"""exp(-p1 p2 / 2): from runs to a formula (Evangelou et al., figure 1).

Needs the extra `gplearn`.
"""

import identframe as idf

maps = idf.reduce(idf.sample(idf.load("product"), n=512), "dmaps")
maps.idf.plot(color="p1*p2").savefig("product_coordinate.png")
print(idf.interpret(maps, "gplearn").idf.summary())
