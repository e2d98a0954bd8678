"""An SBML file and the options of `load`, as a model."""

import dataclasses
import math
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import sympy as sp

import identframe as idf
from identframe.errors import listing, suggest
from identframe_plugins.sbml.document import open_sbml
from identframe_plugins.sbml.mathml import TIME, as_number
from identframe_plugins.sbml.network import Network
from identframe_plugins.sbml.statements import Statements

FIELDS = ("times", "name", "noise", "derived", "events", "rtol", "atol", "max_steps")
OPTIONS = ("outputs", "parameters", "constants", "conditions", *FIELDS)


def load_sbml(path: Path, options: dict[str, Any]) -> idf.Model:
    for name in options.keys() - set(OPTIONS):
        raise idf.InputError(f"SBML takes no option {name!r}. {suggest(name, OPTIONS)}")
    document = open_sbml(path)
    chosen = options.pop("parameters", None)
    valued = [
        *options.get("constants", ()),
        *(chosen if isinstance(chosen, Mapping) else ()),
    ]
    stated = Statements(document.getModel(), map(str, valued))
    if not options.get("outputs"):
        raise idf.InputError(_what_to_measure(stated, path.name))
    network = Network(stated)
    held = _overrides(stated, options.pop("constants", {}), "constants")
    for symbol, value in held.items():
        network.starts[network.release(symbol)] = value
    conditions = {
        name: _condition(stated, given, f"The condition {name!r}")
        for name, given in options.pop("conditions", {}).items()
    }
    for condition in conditions.values():
        for overrides in condition.overrides():
            held |= overrides  # type: ignore[arg-type]
    outputs = _outputs(network, options.pop("outputs"))
    _check_new_names(stated, f"{outputs} {[*held.values()]} {options}")
    chosen = _usual_parameters(network, held) if chosen is None else chosen
    return network.model(
        outputs,
        _parameters(network, chosen),
        conditions,
        **{"name": path.stem} | options,
    )


def _what_to_measure(stated: Statements, file: str) -> str:
    kind, found = "species", stated.species
    if not found:
        kind, found = "variables", [*stated.rate_rules, *stated.rules, *stated.starts]
    names = list(dict.fromkeys(symbol.name for symbol in found)) or ["x"]
    return (
        f"{file} does not say what is measured or when. Give outputs and times, as in "
        f"--outputs {names[0]} --times 0:10:21. Its {kind} are {listing(names, 200)}."
    )


def _check_new_names(stated: Statements, uses: str) -> None:
    """Outputs and noise may bring parameters of their own; any other is misspelt."""
    for name in stated.outside.keys() - set(re.findall(r"\w+", uses)):
        hint = suggest(name, stated.symbols.keys() - stated.outside.keys())
        raise idf.InputError(f"Neither the model nor an output uses {name!r}. {hint}")


def _expression(stated: Statements, given: Any, what: str) -> sp.Expr:
    meanings = {"t": TIME, "time": TIME} | stated.symbols
    parsed = as_number(idf.parse(given, meanings, what))
    return parsed.xreplace({s: meanings[s.name] for s in parsed.free_symbols})


def _symbol(stated: Statements, name: Any, what: str) -> sp.Symbol:
    if str(name) not in stated.symbols:
        hint = suggest(str(name), stated.symbols)
        raise idf.InputError(
            f"{what} names {name!r}, which is not in the model. {hint}"
        )
    return stated.symbols[str(name)]


def _overrides(stated: Statements, given: Any, what: str) -> dict[Any, sp.Expr]:
    return {
        _symbol(stated, name, what): _expression(stated, value, f"{what}: {name}")
        for name, value in given.items()
    }


def _condition(stated: Statements, given: Any, what: str) -> idf.Condition:
    given = given if isinstance(given, idf.Condition) else idf.Condition(given)
    rest = given.preequilibrate
    return dataclasses.replace(
        given,
        set=_overrides(stated, given.set, what),
        preequilibrate=rest and _overrides(stated, rest, what),
        changes={t: _overrides(stated, v, what) for t, v in given.changes.items()},
    )


def _outputs(network: Network, given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        items = given if isinstance(given, list | tuple) else [given]
        given = {str(getattr(item, "expression", item)): item for item in items}
    outputs = {}
    for name, output in given.items():
        source, what = getattr(output, "expression", output), f"The output {name!r}"
        formula = network.meaning(_expression(network.stated, source, what))
        is_feature = source is not output
        outputs[name] = (
            dataclasses.replace(output, expression=formula) if is_feature else formula
        )
    return outputs


def _usual_parameters(network: Network, held: Mapping[sp.Symbol, Any]) -> list[str]:
    """The parameters given as numbers or, if there are none, the other numbers."""
    stated, constants = network.stated, set(network.constants)
    numbers = {
        symbol: value
        for symbol, value in stated.starts.items()
        if symbol not in held and value is not None and value.is_Number
    }
    usable = [s for s, value in numbers.items() if value.is_finite and value != 0]
    own = constants.intersection(stated.parameters)
    if zeros := [s.name for s in stated.parameters if s in own and numbers.get(s) == 0]:
        warnings.warn(
            f"Held at 0, which suggests no range to explore: {listing(zeros)}. To vary "
            f"one, give its range, as in parameters={{{zeros[0]!r}: (0, 1), ...}}.",
            idf.IdentframeWarning,
            stacklevel=2,
        )
    ids = {symbol: name for name, symbol in stated.symbols.items()}
    chosen = [s for s in stated.parameters if s in own and s in usable]
    return [ids[symbol] for symbol in chosen or usable]


def _parameters(network: Network, given: Any) -> dict[str, Any]:
    if not isinstance(given, Mapping):
        given = dict.fromkeys([given] if isinstance(given, str) else given)
    declared = {}
    for name, declaration in given.items():
        symbol = _symbol(network.stated, name, "parameters")
        value = network.value(symbol)
        if declaration is None:
            declaration = value
        elif isinstance(declaration, tuple | list) and _holds(declaration, value):
            pair = tuple(declaration)
            declaration = idf.Parameter(value, range=pair, bounds=pair)
        declared[network.release(symbol).name] = declaration
    return declared


def _holds(pair: Any, value: float) -> bool:
    return len(pair) == 2 and math.isfinite(value) and pair[0] <= value <= pair[1]
