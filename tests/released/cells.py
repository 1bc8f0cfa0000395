"""A user's own equations: E cells that adapt and are noisy, so that a replay in another precision drifts apart."""

from dataclasses import replace

from brian2 import ms, mV, uS

from gabalab.models import PING, Cell, register

EQUATIONS = """
dv/dt = (g_L*(E_L - v) + g_e*(E_e - v) + (g_i + g_a)*(E_i - v)) / C + noise*xi/ms**0.5 : volt (unless refractory)
dg_e/dt = -g_e / tau_ampa : siemens
dg_i/dt = -g_i / tau_gaba : siemens
dg_a/dt = -g_a / tau_a : siemens
"""

ADAPTING = replace(
    PING,
    name="released-adapting",
    exc=Cell(EQUATIONS, reset="v = V_reset; g_a += step_a"),
    parameters={**PING.parameters, "tau_a": 80 * ms, "step_a": 0.02 * uS, "noise": 1 * mV},
    method="euler",
)
register(ADAPTING)
