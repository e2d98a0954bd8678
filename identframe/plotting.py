"""One look for every plot, without pyplot and its global state."""

import functools
import io
import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# Okabe and Ito's colours, which readers with any common colour blindness tell apart.
PALETTE = "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#777777"
BLUE, ORANGE, GREEN, RED, PURPLE, SKY, GREY = PALETTE
DOTS_PER_INCH = 170  # sharp on a phone and on paper
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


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
    # Notebooks show a figure of their own accord only once pyplot has been used.
    vars(made)["_repr_png_"] = functools.partial(png, made, 100)
    return made, axes


def label(text: object) -> str:
    """A user's text, which matplotlib will neither set as mathematics nor hide.

    >>> label("_rate_of_phosphorylation_of_ERK_by_MEK_in_cytosol")
    ' _rate_of_phosp…MEK_in_cytosol'
    """
    short = re.sub(r"(\w{14})\w{3,}(\w{14})", r"\1…\2", str(text))
    return re.sub("^_", " _", short).replace("$", r"\$")  # a legend skips _name


def png(figure: "Figure", dpi: int = DOTS_PER_INCH) -> bytes:
    """The figure as an image, in about half the time that `savefig` takes."""
    from matplotlib.backends.backend_agg import FigureCanvasAgg
    from matplotlib.ticker import LogFormatterSciNotation

    class Powers(LogFormatterSciNotation):
        """The usual labels as plain text: matplotlib's mathematics is slow to set."""

        def __call__(self, value: float, position: int | None = None) -> str:
            text = super().__call__(value, position).replace(r"\times", "×")
            text = re.sub(r"\^\{(.*?)}", lambda m: m[1].translate(SUPERSCRIPTS), text)
            return re.sub(r"\\mathdefault|[${}]", "", text)

    for axis in (axis for axes in figure.axes for axis in (axes.xaxis, axes.yaxis)):
        for ticks in axis.major, axis.minor:
            if type(ticks.formatter) is LogFormatterSciNotation:
                ticks.formatter.__class__ = Powers  # keeps its base and thresholds
    figure.set_dpi(dpi)
    FigureCanvasAgg(figure).print_png(image := io.BytesIO())  # savefig draws it twice
    return image.getvalue()
