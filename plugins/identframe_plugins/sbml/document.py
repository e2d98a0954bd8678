"""Opening an SBML file, and refusing by name what cannot be simulated faithfully."""

import contextlib
import warnings
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import libsbml

import identframe as idf

# Packages that draw or group a model, and leave its mathematics alone.
HARMLESS_PACKAGES = {"layout", "render", "groups", "l3v2extendedmath"}
# After these errors libsbml may have skipped something. Others, such as faulty notes
# and units, are common and harmless.
SERIOUS_CATEGORIES = (
    libsbml.LIBSBML_CAT_XML,
    libsbml.LIBSBML_CAT_SYSTEM,
    libsbml.LIBSBML_CAT_MATHML_CONSISTENCY,
)
SERIOUS_ERRORS = (
    libsbml.NotSchemaConformant,
    libsbml.UnrecognizedElement,
    libsbml.BadMathML,
    libsbml.OneSubElementPerReaction,
)
# XML itself needs no declaration.
HARMLESS_ERRORS = (libsbml.MissingXMLEncoding, libsbml.BadXMLDecl)
# libsbml reads by recursion, and at some depth ends the whole process.
MAX_DEPTH = 1_000


def open_sbml(path: Path) -> libsbml.SBMLDocument:
    """The file's document, which holds a supported model of Level 2 or 3."""
    if _is_too_deep(path):
        raise idf.ModelError(
            f"{path.name} is nested more than {MAX_DEPTH} deep. Name the inner parts of "
            "its formulas with assignment rules."
        )
    document, name = libsbml.readSBMLFromFile(str(path)), path.name
    if packages := _packages(document):
        raise idf.ModelError(
            f"{name} uses the SBML package {', '.join(packages)}, and only SBML core "
            "is supported. Export a flattened model without it."
        )
    for error in map(document.getError, range(document.getNumErrors())):
        code = error.getErrorId()
        serious = error.getCategory() in SERIOUS_CATEGORIES or code in SERIOUS_ERRORS
        if error.isFatal() or (error.isError() and serious and code not in HARMLESS_ERRORS):
            raise idf.ModelError(
                f"{name} is not valid SBML. Line {error.getLine()}: "
                f"{error.getShortMessage()}. Export the model again."
            )
    if (model := document.getModel()) is None:
        raise idf.ModelError(f"{name} holds no SBML model.")
    if document.getLevel() == 1 and not document.setLevelAndVersion(2, 4, False):
        raise idf.ModelError(f"{name} is SBML Level 1. Export it as Level 2 or 3.")
    if reasons := " ".join(_unsupported(model)):
        raise idf.ModelError(f"{name} cannot be loaded. {reasons}")
    if model.getNumConstraints():
        message = f"The constraints in {name} are not checked during runs."
        warnings.warn(message, idf.IdentframeWarning, stacklevel=2)
    return document


def _is_too_deep(path: Path) -> bool:
    depth = 0
    # Faulty XML and unknown encodings are left for libsbml, which words them for SBML.
    faults = ElementTree.ParseError, LookupError, ValueError
    with contextlib.suppress(*faults), path.open("rb") as file:
        for event, element in ElementTree.iterparse(file, ("start", "end")):
            depth += 1 if event == "start" else -1
            element.clear()
            if depth > MAX_DEPTH:
                break
    return depth > MAX_DEPTH


def _packages(document: libsbml.SBMLDocument) -> list[str]:
    """The packages that would change the model's mathematics."""
    plugins = map(document.getPlugin, range(document.getNumPlugins()))
    unknown = range(document.getNumUnknownPackages())
    names = {plugin.getPackageName() for plugin in plugins}
    names.update(map(document.getUnknownPackagePrefix, unknown))
    # Kinetic models use fbc just to note charges and chemical formulas.
    fluxes = document.getModel() and document.getModel().getPlugin("fbc")
    if fluxes and not (fluxes.getNumObjectives() or fluxes.getNumFluxBounds()):
        names.discard("fbc")
    return sorted(names - HARMLESS_PACKAGES)


def _unsupported(model: libsbml.Model) -> Iterator[str]:
    if any(rule.isAlgebraic() and rule.isSetMath() for rule in model.getListOfRules()):
        yield (
            "Algebraic rules are not supported: solve each for one variable, as an "
            "assignment rule."
        )
    if fast := [r.getId() for r in model.getListOfReactions() if r.getFast()]:
        yield (
            f"Fast reactions are not supported ({', '.join(fast)}): give them large "
            "rate constants instead."
        )
    if late := [e.getId() or "no id" for e in model.getListOfEvents() if _is_late(e)]:
        yield (
            f"Events with a delay are not supported ({', '.join(late)}): let the event "
            "note the time, and trigger a second event from that."
        )


def _is_late(event: libsbml.Event) -> bool:
    delay = event.getDelay().getMath() if event.isSetDelay() else None
    return delay is not None and not (delay.isNumber() and delay.getValue() == 0)
