"""What an SBML model states, as sympy in which each id means what it does in SBML."""

import warnings
from collections import ChainMap, Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import libsbml
import sympy as sp

import identframe as idf
from identframe_plugins.sbml.mathml import TIME, Formulas, as_number, as_truth, number


class Statements:
    """The mathematical content of a model of Level 2 or 3.

    Attributes
    ----------
    symbols
        The symbol of each id, and of the local parameters under new names.
    outside
        The symbols of those `other_ids` that the model does not have.
    starts
        Each quantity's value at the start, or None where the file gives none.
    rules, rate_rules
        Assignment rules, which include each reaction's rate, and rate rules.
    flows
        For each species, the terms by which reactions change its amount.
    volumes
        The compartment of each species whose id stands for a concentration.
    """

    def __init__(self, model: libsbml.Model, other_ids: Iterable[str] = ()) -> None:
        self._model, self._formulas = model, Formulas(model)
        ids = [element.getId() for element in _quantities(model)]
        for name, count in Counter(ids).items():
            if count > 1:
                raise idf.ModelError(f"The id {name!r} is used twice. Rename one.")
        self._taken = {*ids, TIME.name}
        self.symbols = {
            name: self.new_symbol(name) if name == TIME.name else idf.symbol(name)
            for name in ids
        }
        self.species = self._symbols_of(model.getListOfSpecies())
        self.parameters = self._symbols_of(model.getListOfParameters())
        self.starts: dict[sp.Symbol, sp.Expr | None] = {}
        self.rules: dict[sp.Symbol, sp.Expr] = {}
        self.rate_rules: dict[sp.Symbol, sp.Expr] = {}
        self.flows: dict[sp.Symbol, list[sp.Expr]] = {}
        self.volumes: dict[sp.Symbol, sp.Symbol] = {}
        self._local_symbols: dict[str, sp.Symbol] = {}

        self._read_rules()
        self._read_values()
        for reaction in model.getListOfReactions():
            self._read_reaction(reaction)
        self.events = [e for item in model.getListOfEvents() for e in self._event(item)]
        self.symbols |= self._local_symbols
        new = [name for name in dict.fromkeys(other_ids) if name not in self.symbols]
        self.outside = {name: self.new_symbol(name) for name in new}
        self.symbols |= self.outside
        self.starts |= dict.fromkeys(self.outside.values())

    def new_symbol(self, name: str) -> sp.Symbol:
        """A symbol of this name, with underscores added until no id has it."""
        while name in self._taken:
            name += "_"
        self._taken.add(name)
        return idf.symbol(name)

    def _symbols_of(self, elements: Iterable[libsbml.SBase]) -> list[sp.Symbol]:
        return [self.symbols[element.getId()] for element in elements]

    def _symbol(self, name: str, what: str) -> sp.Symbol:
        if name not in self.symbols:
            raise idf.ModelError(f"{what} names {name!r}, which is not in the model.")
        return self.symbols[name]

    def _math(
        self, element: Any, what: str, local: Mapping[str, sp.Symbol] | None = None
    ) -> sp.Expr:
        scope = ChainMap(dict(local or {}), self.symbols)
        return as_number(self._formulas.read(element.getMath(), scope, what))

    def _read_rules(self) -> None:
        for rule in _with_math(self._model.getListOfRules()):
            target = self._symbol(rule.getVariable(), "A rule")
            if target in self.rules or target in self.rate_rules:
                raise idf.ModelError(f"{target} has two rules. Remove one.")
            table = self.rate_rules if rule.isRate() else self.rules
            table[target] = self._math(rule, f"The rule for {target}")
        for item in _with_math(self._model.getListOfInitialAssignments()):
            target = self._symbol(item.getSymbol(), "An initial assignment")
            if target in self.rules or target in self.starts:
                raise idf.ModelError(
                    f"{target} has an initial assignment, and also a second one or an "
                    "assignment rule. Remove one."
                )
            self.starts[target] = self._math(item, f"The initial value of {target}")

    def _default(self, symbol: sp.Symbol, value: sp.Expr | None) -> None:
        """An attribute gives a value unless an initial assignment or a rule does."""
        if symbol not in self.rules:
            self.starts.setdefault(symbol, value)

    def _read_values(self) -> None:
        for item in self._model.getListOfParameters():
            value = number(item.getValue()) if item.isSetValue() else None
            self._default(self.symbols[item.getId()], value)
        points = set()
        for item in self._model.getListOfCompartments():
            size = self.symbols[item.getId()]
            if item.isSetSize():
                self._default(size, number(item.getSize()))
            elif size not in self.starts and size not in self.rules:
                if item.getSpatialDimensionsAsDouble() == 0:
                    points.add(size)
                    self._default(size, sp.S.One)
                else:
                    self._default(size, _assume_one(f"The size of {size}"))
        for item in self._model.getListOfSpecies():
            species, value = self.symbols[item.getId()], None
            size = self._symbol(item.getCompartment(), f"The species {species}")
            is_amount = item.getHasOnlySubstanceUnits() or size in points
            if item.isSetInitialAmount():
                value = number(item.getInitialAmount()) / (1 if is_amount else size)
            elif item.isSetInitialConcentration():
                value = number(item.getInitialConcentration()) * (
                    size if is_amount else 1
                )
            self._default(species, value)
            if not is_amount:
                self.volumes[species] = size

    def _read_reaction(self, reaction: libsbml.Reaction) -> None:
        name, law = reaction.getId(), reaction.getKineticLaw()
        rate, what = self.symbols[name], f"The reaction {name}"
        if law is None or not law.isSetMath():
            self._default(rate, None)
        else:
            local = {}
            for item in law.getListOfParameters():
                symbol = local[item.getId()] = self.new_symbol(f"{name}_{item.getId()}")
                self._default(
                    symbol, number(item.getValue()) if item.isSetValue() else None
                )
                self.parameters.append(symbol)
                # The second is how PEtab names it.
                for alias in (symbol.name, f"{name}.{item.getId()}"):
                    self._local_symbols[alias] = symbol
            self.rules[rate] = self._math(law, f"The rate of {name}", local)

        ruled = ChainMap(self.rules, self.rate_rules)
        sides = (-1, reaction.getListOfReactants()), (1, reaction.getListOfProducts())
        for sign, references in sides:
            for reference in references:
                target = self._symbol(reference.getSpecies(), what)
                species = self._model.getSpecies(reference.getSpecies())
                share = sign * self._stoichiometry(reference, name)
                if species is None:
                    raise idf.ModelError(f"{what} changes {target}, not a species.")
                if species.getBoundaryCondition():
                    continue
                if species.getConstant() or target in ruled:
                    raise idf.ModelError(
                        f"{what} changes {target}, which is constant or has a rule. "
                        "Mark that species as a boundary condition."
                    )
                factor = species.getConversionFactor()
                if factor := factor or self._model.getConversionFactor():
                    share *= self._symbol(factor, "A conversion factor")
                self.flows.setdefault(target, []).append(share * rate)

    def _stoichiometry(self, reference: Any, reaction: str) -> sp.Expr:
        what = f"The stoichiometry of {reference.getSpecies()} in {reaction}"
        if reference.isSetStoichiometryMath():
            return self._math(reference.getStoichiometryMath(), what)
        value = None
        if reference.getLevel() < 3 or reference.isSetStoichiometry():
            value = number(reference.getStoichiometry()) / reference.getDenominator()
        symbol = self.symbols.get(reference.getId())
        if value is None and symbol not in self.starts and symbol not in self.rules:
            value = _assume_one(what)
        if symbol is None:
            return value
        self._default(symbol, value)
        return symbol

    def _event(self, event: libsbml.Event) -> Iterator[idf.Event]:
        what = f"the event {event.getId() or 'without an id'}"
        trigger, priority = event.getTrigger(), event.getPriority()
        values = {
            self._symbol(item.getVariable(), f"An assignment in {what}"): self._math(
                item, f"An assignment in {what}"
            )
            for item in _with_math(event.getListOfEventAssignments())
        }
        if not values or not _with_math([trigger]):
            return
        when = self._formulas.read(
            trigger.getMath(), self.symbols, f"The trigger of {what}"
        )
        yield idf.Event(
            when=as_truth(when),
            set=values,
            read_after=True,
            may_pile_up=True,
            at_start=not trigger.getInitialValue(),
            persistent=trigger.getPersistent(),
            values_at_trigger=event.getUseValuesFromTriggerTime(),
            priority=self._math(priority, f"The priority of {what}")
            if _with_math([priority])
            else None,
        )


def _quantities(model: libsbml.Model) -> Iterator[libsbml.SBase]:
    """The elements whose ids may stand in formulas."""
    yield from model.getListOfCompartments()
    yield from model.getListOfSpecies()
    yield from model.getListOfParameters()
    for reaction in model.getListOfReactions():
        yield reaction
        references = (*reaction.getListOfReactants(), *reaction.getListOfProducts())
        yield from (reference for reference in references if reference.isSetId())


def _with_math(elements: Iterable[Any]) -> list[Any]:
    """Level 3 Version 2 lets an element lack its formula, and then it has no effect."""
    return [item for item in elements if item is not None and item.isSetMath()]


def _assume_one(what: str) -> sp.Expr:
    message = f"{what} is not given in the SBML file, and is taken to be 1."
    warnings.warn(message, idf.IdentframeWarning, stacklevel=2)
    return sp.S.One
