"""One look for every plot, without pyplot and its global state."""

import io
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which readers with any common colour blindness tell apart.
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY = (
    *("#0072B2", "#E69F00", "#009E73", "#D55E00"),
    *("#CC79A7", "#56B4E9", "#777777"),
)
PALETTE = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY)


def figure(
    rows: int = 1, columns: int = 1, size: tuple[float, float] = (4.6, 3.3)
) -> tuple["Figure", Any]:
    """A figure and the flat list of its axes, each of `size` inches."""
    from matplotlib.figure import Figure

    made = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    axes = list(made.subplots(rows, columns, squeeze=False).flat)
    for each in axes:
        each.set_prop_cycle(color=PALETTE)
        each.spines[["top", "right"]].set_visible(False)

    def png() -> bytes:
        made.savefig(buffer := io.BytesIO(), format="png")
        return buffer.getvalue()

    # Notebooks show a figure of their own accord only once pyplot has been used.
    vars(made)["_repr_png_"] = png
    return made, axes


def label(text: object) -> str:
    """A user's text, which matplotlib will not take for mathematics."""
    return str(text).replace("$", r"\$")
