"""The models of Evangelou et al. (2022) and of Brouwer and Eisenberg (2018)."""

from collections.abc import Callable

import numpy as np

import identframe as idf


def _within(
    share: float, scale: str = "log", /, **values: float
) -> dict[str, idf.Parameter]:
    """Parameters whose ranges reach this share of their values to either side."""
    return {
        name: idf.Parameter(value, ((1 - share) * value, (1 + share) * value), scale=scale)
        for name, value in values.items()
    }


def product() -> idf.Model:
    """One output that depends on p1*p2."""
    return idf.AlgebraicModel({"f": "exp(-p1*p2/2)"}, {"p1": 1, "p2": 1})


def _example(**outputs: str) -> idf.Model:
    box = {"theta1": idf.Parameter(0.3, (0, 1)), "theta2": idf.Parameter(1, (0, 2))}
    return idf.AlgebraicModel(outputs, box)


def example1() -> idf.Model:
    """A linear combination matters."""
    return _example(f="exp(theta1 + theta2)")


def example2() -> idf.Model:
    """A curved combination matters."""
    return _example(f="exp(theta1*theta2)")


def example3() -> idf.Model:
    """Identifiable, but barely so for small theta2."""
    return _example(f1="theta1 + log(1 + theta2)", f2="theta1 + theta2")


def msp() -> idf.Model:
    """An enzyme phosphorylates its substrate twice (µM, minutes)."""
    return idf.ODEModel.from_reactions(
        [
            "S0 + E -> ES0; kf1*E*S0",
            "ES0 -> S0 + E; kr1*ES0",
            "ES0 -> ES1; kcat1*ES0",
            "S1 + E -> ES1; kf2*E*S1",
            "ES1 -> S1 + E; kr2*ES1",
            "ES1 -> S2 + E; kcat2*ES1",
        ],
        initial={"S0": 5, "E": 0.66},
        outputs=["S2"],
        parameters=_within(
            0.1, kf1=0.71, kr1=19, kcat1=6700, kf2=0.97, kr2=9200, kcat2=5200
        ),
        times=range(2, 21, 2),
    )


def msp_reduced() -> idf.Model:
    """msp in the quasi-steady state."""
    return idf.ODEModel(
        rates={
            "S0": "-kappa1*S0",
            "S1": "kappa1*(1 - pi)*S0 - kappa2*S1",
            "S2": "kappa1*pi*S0 + kappa2*S1",
        },
        initial={"S0": 5},
        outputs=["S2"],
        parameters={
            "kappa1": idf.Parameter(0.66 * 0.71 * 6700 / 6719, (0.8 * 0.467, 1.2 * 0.467)),
            "kappa2": idf.Parameter(0.66 * 0.97 * 5200 / 14400, (0.8 * 0.232, 1.2 * 0.232)),
            "pi": idf.Parameter(5200 / 14400, (0.8 * 0.362, 1.2 * 0.362)),
        },
        times=range(2, 21, 2),
    )


def enzyme() -> idf.Model:
    """One enzyme step, far from saturation."""
    return idf.ODEModel.from_reactions(
        ["S0 + E -> ES0; kf*E*S0", "ES0 -> S0 + E; kr*ES0", "ES0 -> S1 + E; kcat*ES0"],
        initial={"S0": 5, "E": 0.66},
        outputs=["S1"],
        parameters=_within(0.2, kf=0.97, kr=7000, kcat=10000),
        times=range(2, 11, 2),
    )


def two_compartment() -> idf.Model:
    """Two compartments that both leak, of which one is measured."""
    return idf.ODEModel(
        rates={"x1": "-(p10 + p12)*x1 + p21*x2", "x2": "p12*x1 - (p20 + p21)*x2"},
        initial={"x1": 1},
        outputs=["x1"],
        parameters=_within(0.1, p10=1, p12=1, p20=1, p21=1),
        times=np.arange(1, 11) / 2,
    )


def pellet() -> idf.Model:
    """The effectiveness of a catalyst pellet, by Thiele modulus and Biot number."""
    g = "(coth(3*Phi) - 1/(3*Phi))"
    return idf.AlgebraicModel(
        {"eta": f"{g} / (Phi*(1 + Phi*{g}/B))"}, {"Phi": (1e-2, 1e6), "B": (1e-4, 1e8)}
    )


def _siwr(xi: float, days: float) -> idf.Model:
    return idf.ODEModel(
        rates={
            "S": "-S*(betaI*I + betaW*W)",
            "I": "S*(betaI*I + betaW*W) - gamma*I",
            "W": "xi*(I - W)",
            "R": "gamma*I",
        },
        initial={"S": "1 - y0*k", "I": "y0*k"},
        outputs={"y": "I/k"},
        parameters=_within(0.5, "linear", betaI=0.256, betaW=1.21, xi=xi, k=1.1212e-5),
        constants={"gamma": 0.25, "y0": 113},
        times=np.linspace(0, days, 20),
    )


def siwr() -> idf.Model:
    """Cholera, passed on directly and through water (days)."""
    return _siwr(xi=0.00756, days=150)


def siwr_fast() -> idf.Model:
    """siwr with water that follows the infections 5,000 times faster."""
    return _siwr(xi=37.8, days=17)


def cell_cycle() -> idf.Model:
    """The period of Gérard and Goldbeter's (2011) skeleton cell cycle (µM, hours)."""

    def h(x: str, half: str) -> str:
        """Michaelis and Menten's saturation."""
        return f"({x})/({half} + {x})"

    return idf.ODEModel(
        rates={
            "Md": f"vsd*{h('GF', 'Kgf')} - Vdd*{h('Md', 'Kdd')}",
            "E2F": f"V1e2f*{h('E2Ftot - E2F', 'K1e2f')}*(Md + Me)"
            f" - V2e2f*{h('E2F', 'K2e2f')}*Ma",
            "Me": f"vse*E2F - Vde*Ma*{h('Me', 'Kde')}",
            "Ma": f"vsa*E2F - Vda*Cdc20*{h('Ma', 'Kda')}",
            "Mb": f"vsb*Ma - Vdb*Cdc20*{h('Mb', 'Kdb')}",
            "Cdc20": f"V1cdc20*Mb*{h('Cdc20tot - Cdc20', 'K1cdc20')}"
            f" - V2cdc20*{h('Cdc20', 'K2cdc20')}",
        },
        initial=dict.fromkeys(["Md", "E2F", "Me", "Ma", "Mb", "Cdc20"], 0.1),
        outputs={"period": idf.Period("Mb", maxima=1)},
        parameters=_within(
            0.25, "linear",
            Cdc20tot=5, E2Ftot=3, GF=1, Kda=0.1, Kdb=0.005, Kdd=0.1, Kde=0.1, Kgf=0.1,
            K1cdc20=1, K2cdc20=1, K1e2f=0.01, K2e2f=0.01, Vda=0.245, Vdb=0.28, Vdd=0.245,
            Vde=0.35, vsa=0.175, vsb=0.21, vsd=0.175, vse=0.21, V1cdc20=0.21,
            V2cdc20=0.35, V1e2f=0.805, V2e2f=0.7,
        ),
    )  # fmt: skip


@idf.hookimpl
def identframe_models() -> dict[str, Callable[[], idf.Model]]:
    makers = [product, example1, example2, example3, msp, msp_reduced, enzyme]
    makers += [two_compartment, pellet, cell_cycle, siwr, siwr_fast]
    return {maker.__name__: maker for maker in makers}
