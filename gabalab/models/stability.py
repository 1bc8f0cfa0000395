"""Tell when a simulation has diverged. A reset can hide that from the final state, so unstable steps are counted."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
import sympy
from brian2 import Equations, volt
from brian2.parsing.sympytools import str_to_sympy, sympy_to_str

from gabalab.backends import Outcome, Recording, Trace
from gabalab.backends.simulator import LAST_STEP
from gabalab.errors import InputError
from gabalab.models.ping import PING, Model
from gabalab.models.simulation import building
from gabalab.units import text

__all__ = ["divergence", "settled", "unstable_steps", "watching"]

MOST_VOLTAGE = 1 * volt  # beyond which a membrane has diverged
UNSTABLE = "unstable:"
# The step, in time constants, beyond which an explicit method turns a decay into growth.
LONGEST_STEP = {"euler": 2, "rk2": 2, "heun": 2, "milstein": 2, "rk4": 2.785}


def unstable_steps(equations: Mapping[str, str], method: str) -> dict[str, Trace]:
    """Traces that count, in each cell of these groups, the steps that are too long for a variable's own decay.

    They are taken just after the update, which is what ends a refractory period. There are none for a method that is
    stable at any step, such as PING's.
    """
    if method not in LONGEST_STEP:
        return {}
    return {
        f"{UNSTABLE}{group}.{name}": Trace(group, condition, LAST_STEP, summed=True, when="after_groups")
        for group, model in equations.items()
        for name, condition in _conditions(model, LONGEST_STEP[method]).items()
    }


def watching(model: Model, recording: Recording) -> Recording:
    """`recording`, with the spikes of the model's further populations, and with what `divergence` needs.

    PING needs nothing: its voltages stay between its reversal potentials.
    """
    with building(model):
        watched = unstable_steps({name: cell.equations for name, cell in model.cells.items()}, model.method)
    spikes = (*recording.spikes, *model.populations)
    return Recording(spikes, {**recording.traces, **watched}, recording.state or model is not PING)


def settled(outcome: Outcome) -> Outcome:
    """The outcome of a recording from `watching`, unless a trial diverged."""
    if cause := divergence(outcome, 1)[0]:
        raise InputError(f"The model diverged: {cause}")
    return outcome


@lru_cache
def _conditions(model: str, longest: float) -> dict[str, str]:
    equations, conditions = Equations(model), {}
    noiseless = {sympy.Symbol(name, real=True): 0 for name in equations.stochastic_variables}
    for name, expression in equations.get_substituted_expressions():
        slope = str_to_sympy(str(expression)).subs(noiseless).diff(sympy.Symbol(name, real=True))
        # A function whose derivative SymPy does not know, such as clip, counts as constant.
        slope = slope.xreplace(dict.fromkeys(slope.atoms(sympy.Subs, sympy.Derivative, sympy.DiracDelta), sympy.S.Zero))
        if slope != 0:
            gate = " and not_refractory" if "unless refractory" in equations[name].flags else ""
            conditions[name] = f"int(dt * ({sympy_to_str(slope)}) < -{longest}{gate})"
    return conditions


def divergence(outcome: Outcome, count: int) -> list[str]:
    """For each of `count` equal runs of trials, what diverged; empty if nothing did."""
    causes = [""] * count
    for name, steps in outcome.traces.items():
        if name.startswith(UNSTABLE):
            for point in np.flatnonzero(np.asarray(steps).reshape(count, -1).any(axis=1)):
                fault = "decays too fast for the method at this dt. Use a shorter dt, or exponential_euler."
                causes[point] = causes[point] or f"{name.removeprefix(UNSTABLE)} {fault}"
    for name, values in outcome.state.items():
        if isinstance(values, np.ndarray) and values.dtype.kind == "f" and not name.endswith("lastspike"):
            numbers = np.asarray(values).reshape(count, -1)
            limit = float(MOST_VOLTAGE) if name.endswith(".v") and name != "out.v" else np.inf
            if -limit < numbers.min(initial=0) and numbers.max(initial=0) < limit:
                continue
            largest = np.maximum(numbers.max(axis=1), -numbers.min(axis=1))
            for point in np.flatnonzero(~(largest < limit)):
                fault = f"passed {text(MOST_VOLTAGE)} in size" if np.isfinite(largest[point]) else "is not finite"
                causes[point] = causes[point] or f"{name} {fault} at the end of a trial."
    return causes
