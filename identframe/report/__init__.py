"""Results and models as HTML: one self-contained page, or a notebook's cell.

Nothing here knows a method. It reads the record of steps, and asks each plugin that
is installed for its table and its first plot.
"""

from pathlib import Path
from typing import Any

import jinja2

from identframe.models.base import Model
from identframe.report import content, evidence, failures, reproduce
from identframe.report.cells import parameter_grid
from identframe.report.mathml import formula
from identframe.results import record, summary
from identframe.results.files import replacing
from identframe.results.record import Result

__all__ = ["model_html", "result_html", "write_report"]


def write_report(result: Result, path: str | Path) -> None:
    """Write the verdict and its evidence as a page that needs no other file."""
    answer, samples = content.answer(result), record.explored(result)
    page = _render(
        "page",
        answer=answer,
        sections=evidence.sections(result),
        failures=failures.section(samples),
        parameters=parameter_grid(samples),
        readings=content.readings(samples),
        equations=content.equations(record.read(samples)["model"]["equations"]),
        recipe=reproduce.recipe(result),
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="backslashreplace")


def result_html(result: Result) -> str:
    """The verdict, without figures, for a notebook."""
    return _render("result", answer=content.answer(result), steps=record.steps(result))


def model_html(model: Model) -> str:
    """A model's equations and parameters, for a notebook. The model is not run."""
    return _render(
        "model",
        name=model.name,
        kind=type(model).__name__,
        equations=content.equations(model.describe()),
        parameters=parameter_grid(model),
    )


def _shown(value: Any) -> Any:
    markup = hasattr(value, "__html__")
    return summary.printable(value) if isinstance(value, str) and not markup else value


_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__name__),
    autoescape=True,
    finalize=_shown,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters["formula"] = formula


def _render(template: str, **context: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.html.jinja").render(context)
