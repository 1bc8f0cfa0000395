"""Keep the solutions of event-driven equations from overflowing.

For coupled decays Brian2 writes the likes of (exp(s/a) - exp(s/b)) * exp(-s/a) * exp(-s/b), where s is the time
since the last event. In float32 that is NaN once s passes 88 times the shorter of a and b.
"""

from itertools import product

import sympy
from brian2.parsing.sympytools import str_to_sympy, sympy_to_str

__all__ = ["without_growth"]

SINCE, STAND_IN = "(t - lastupdate)", "_since"  # the difference must stay whole, to be taken in steps


def without_growth(solution: str) -> str:
    """The same expression multiplied out, so that growing exponentials cancel against decaying ones."""
    if solution.count("exp(") < 2:
        return solution
    terms = _terms(str_to_sympy(solution.replace(SINCE, STAND_IN)))
    return sympy_to_str(sympy.Add(*(sympy.powsimp(term, combine="exp") for term in terms))).replace(STAND_IN, SINCE)


def _terms(expression: sympy.Expr) -> list[sympy.Expr]:
    """SymPy's own `expand` would move decaying exponentials into denominators, where they grow."""
    if expression.is_Add and expression.has(sympy.exp):
        return [term for part in expression.args for term in _terms(part)]
    if expression.is_Mul:
        return [sympy.Mul(*factors) for factors in product(*map(_terms, expression.args))]
    return [expression]
