"""Opening an SBML file, and refusing by name what cannot be simulated faithfully."""

import contextlib
import warnings
from pathlib import Path
from xml.etree import ElementTree

import libsbml

import identframe as idf

# Packages that draw or group a model, and leave its mathematics alone.
HARMLESS_PACKAGES = {"layout", "render", "groups", "l3v2extendedmath"}
# libsbml reads by recursion, and at some depth ends the whole process.
MAX_DEPTH = 1_000


def open_sbml(path: Path) -> libsbml.SBMLDocument:
    _check_depth(path)
    return checked(libsbml.readSBMLFromFile(str(path)), path.name)


def _check_depth(path: Path) -> None:
    depth = 0
    # What is not XML is left for libsbml, which words it for SBML.
    with contextlib.suppress(ElementTree.ParseError), path.open("rb") as file:
        for event, element in ElementTree.iterparse(file, ("start", "end")):
            depth += 1 if event == "start" else -1
            element.clear()
            if depth > MAX_DEPTH:
                raise idf.ModelError(
                    f"{path.name} is nested more than {MAX_DEPTH} deep. Name the inner "
                    "parts of its formulas with assignment rules."
                )


def checked(document: libsbml.SBMLDocument, name: str) -> libsbml.SBMLDocument:
    """The document, if it holds a model of Level 2 or 3 that is supported."""
    if packages := _packages(document):
        raise idf.ModelError(
            f"{name} uses the SBML package {', '.join(packages)}, and only SBML core "
            "is supported. Export a flattened model without it."
        )
    for error in map(document.getError, range(document.getNumErrors())):
        if error.isFatal() or (error.isError() and _loses_content(error)):
            raise idf.ModelError(
                f"{name} is not valid SBML. Line {error.getLine()}: "
                f"{error.getShortMessage()}. Export the model again."
            )
    model = document.getModel()
    if model is None:
        raise idf.ModelError(f"{name} holds no SBML model.")
    if document.getLevel() == 1 and not document.setLevelAndVersion(2, 4, False):
        raise idf.ModelError(f"{name} is SBML Level 1. Export it as Level 2 or 3.")
    if found := _unsupported(model):
        raise idf.ModelError(f"{name} cannot be loaded. {' '.join(found)}")
    if model.getNumConstraints():
        warnings.warn(
            f"The constraints in {name} are not checked during runs.",
            idf.IdentframeWarning,
            stacklevel=2,
        )
    return document


def _loses_content(error: libsbml.SBMLError) -> bool:
    """Whether libsbml may have skipped something. Faulty notes and units are common."""
    return error.getCategory() in (
        libsbml.LIBSBML_CAT_XML,
        libsbml.LIBSBML_CAT_SYSTEM,
        libsbml.LIBSBML_CAT_MATHML_CONSISTENCY,
    ) or error.getErrorId() in (
        libsbml.NotSchemaConformant,
        libsbml.UnrecognizedElement,
        libsbml.BadMathML,
    )


def _packages(document: libsbml.SBMLDocument) -> list[str]:
    plugins = map(document.getPlugin, range(document.getNumPlugins()))
    unknown = range(document.getNumUnknownPackages())
    names = {plugin.getPackageName() for plugin in plugins}
    names |= set(map(document.getUnknownPackagePrefix, unknown))
    # Kinetic models use fbc just to note charges and chemical formulas.
    fluxes = document.getModel() and document.getModel().getPlugin("fbc")
    if fluxes and not (fluxes.getNumObjectives() or fluxes.getNumFluxBounds()):
        names.discard("fbc")
    return sorted(names - HARMLESS_PACKAGES)


def _unsupported(model: libsbml.Model) -> list[str]:
    found = []
    if any(rule.isAlgebraic() and rule.isSetMath() for rule in model.getListOfRules()):
        found.append(
            "Algebraic rules are not supported: solve each for one variable, as an "
            "assignment rule."
        )
    if fast := [r.getId() for r in model.getListOfReactions() if r.getFast()]:
        found.append(
            f"Fast reactions are not supported ({', '.join(fast)}): give them large "
            "rate constants instead."
        )
    if late := [e.getId() or "no id" for e in model.getListOfEvents() if _is_late(e)]:
        found.append(
            f"Events with a delay are not supported ({', '.join(late)}): let the event "
            "note the time, and trigger a second event from that."
        )
    return found


def _is_late(event: libsbml.Event) -> bool:
    delay = event.getDelay().getMath() if event.isSetDelay() else None
    return delay is not None and not (delay.isNumber() and delay.getValue() == 0)
