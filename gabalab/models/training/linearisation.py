"""How a nudge to an input weight spreads through an E cell, derived from the model's own text by SymPy."""

from dataclasses import dataclass

import sympy
from brian2 import Equations
from brian2.core.namespace import DEFAULT_UNITS
from brian2.parsing.statements import parse_statement
from brian2.parsing.sympytools import str_to_sympy, sympy_to_str

from gabalab.errors import UnsupportedError
from gabalab.models.ping import WEIGHT, PingNetwork, weighted

__all__ = ["Linearisation", "linearise"]


@dataclass(frozen=True)
class Linearisation:
    """An E cell's variables that lie between its input weights and its threshold, indexed 0, 1, ...

    Attributes
    ----------
    carry : mapping of (to, from) to a number or a Brian2 expression
        The change in one variable at the end of a bin, for a unit change in another at its start.
    survives : list of float
        The share of a change in each variable that outlasts a reset.
    per_weight : list of float
        The change in each variable at an input spike, for a unit change in the weight.
    margin : Brian2 expression
        The distance above threshold: 0 at threshold and -1 at rest.
    per_variable : list of float
        The change in the margin for a unit change in each variable.
    """

    carry: dict[tuple[int, int], float | str]
    survives: list[float]
    per_weight: list[float]
    margin: str
    per_variable: list[float]


def linearise(network: PingNetwork, bin_steps: int) -> Linearisation:
    cell = network.model.cells["exc"]
    equations = Equations(cell.equations)
    drift = {}
    for name, expression in equations.get_substituted_expressions():
        gate = "*int(not_refractory)" if "unless refractory" in equations[name].flags else ""
        drift[_symbol(name)] = str_to_sympy(f"({expression}){gate}")
    named = {**DEFAULT_UNITS, **network.namespace("w_in"), **network.namespace("exc"), "dt": network.dt}
    constants = {_symbol(name): float(value) for name, value in named.items() if name not in equations.names}

    def number(expression: sympy.Expr, what: str) -> float:
        value = expression.xreplace(constants)
        if getattr(value, "free_symbols", None):
            raise UnsupportedError(f"Training needs {what} to be constant, but it is {expression}.")
        return float(value)

    after_input = _assigned(weighted(network.model.on_spike["w_in"]).replace("_post", ""))
    after_reset = _assigned(cell.reset)
    threshold = str_to_sympy(cell.threshold)
    if not hasattr(threshold, "gts"):
        raise UnsupportedError(f"Training needs a threshold that is one inequality, not {cell.threshold!r}.")
    excess = threshold.gts - threshold.lts
    at_rest = excess.xreplace(dict.fromkeys(drift, 0) | {_symbol("v"): _symbol("E_L")})
    margin = excess / -at_rest

    weight = _symbol(WEIGHT)
    variables = [x for x in drift if x in after_input and after_input[x].has(weight)]
    for x in variables:  # the list grows as the loop finds what each variable drives
        variables += [y for y in drift if y not in variables and drift[y].has(x)]

    span = bin_steps * _symbol("dt")
    carry: dict[tuple[int, int], float | str] = {}
    for to, y in enumerate(variables):
        for source, x in enumerate(variables):
            # Each variable decays at its own rate; one drives another at the middle of the bin.
            decay = sympy.exp(span * (drift[x].diff(x) + drift[y].diff(y)) / 2)
            factor = decay if x == y else span * drift[y].diff(x) * decay
            if factor != 0:
                varies = factor.free_symbols - constants.keys()
                carry[to, source] = sympy_to_str(factor) if varies else number(factor, "")
    return Linearisation(
        carry,
        [number(after_reset.get(x, x).diff(x), "the slope of the reset") for x in variables],
        [number(after_input.get(x, x).diff(weight), "the effect of a weight") for x in variables],
        sympy_to_str(margin),
        [number(margin.diff(x), "the slope of the threshold") for x in variables],
    )


def _symbol(name: str) -> sympy.Symbol:
    return sympy.Symbol(name, real=True)


def _assigned(statements: str) -> dict[sympy.Symbol, sympy.Expr]:
    """Each assigned variable in terms of the values from before the statements."""
    values: dict[sympy.Symbol, sympy.Expr] = {}
    for line in statements.replace(";", "\n").splitlines():
        if line.partition("#")[0].strip():
            target, operator, expression, _ = parse_statement(line.strip())
            whole = expression if operator == "=" else f"{target} {operator[:-1]} ({expression})"
            values[_symbol(target)] = str_to_sympy(whole).xreplace(values)
    return values
