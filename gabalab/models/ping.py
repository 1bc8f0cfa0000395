"""The pyramidal-interneuron gamma (PING) network that reads digits.

Input channels excite E cells, E cells excite I cells, and I cells inhibit E cells. Ten output units
integrate the E spikes. The parameters are those of Eoin Murray's pinglab notebook.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from textwrap import fill

import numpy as np
from brian2 import Clock, Group, Network, NeuronGroup, Quantity, SpikeGeneratorGroup, Synapses, ms, mV, nF, uS
from numpy.typing import NDArray

from gabalab.errors import InputError, unknown
from gabalab.storage import digest
from gabalab.units import Sign, checked, single, steps_in, text

__all__ = [
    "LOOP_OFF",
    "MODELS",
    "PING",
    "WEIGHT",
    "Cell",
    "Model",
    "PingNetwork",
    "make_known",
    "model_named",
    "namespace_of",
    "register",
    "weighted",
]

CELL = """
dv/dt = (g_L*(E_L - v) + g_e*(E_e - v) + g_i*(E_i - v)) / C : volt (unless refractory)
dg_e/dt = -g_e / tau_ampa : siemens
dg_i/dt = -g_i / tau_gaba : siemens
"""

# Two readouts integrate the same input. The mean of v is the voltage readout. The spiking readout
# counts the times that u crosses its threshold u_th, which is 1 / the network's `readout_scale`.
READOUT = """
dv/dt = -v / tau_out : 1
du/dt = -u / tau_out : 1
"""
ON_READOUT_SPIKE = """
jump = w * (1 - exp(-dt / tau_out)) / (dt / ms)
v_post += jump
u_post += jump
"""

# A name with a prefix belongs to that population; the rest are shared.
PARAMETERS = {
    "exc.C": 1.0 * nF,
    "exc.g_L": 0.05 * uS,
    "exc.t_ref": 1.2 * ms,
    "inh.C": 0.5 * nF,
    "inh.g_L": 0.1 * uS,
    "inh.t_ref": 0.6 * ms,
    "E_L": -65 * mV,
    "V_reset": -65 * mV,
    "V_th": -50 * mV,
    "E_e": 0 * mV,
    "E_i": -80 * mV,
    "tau_ampa": 2 * ms,
    "tau_gaba": 6 * ms,
    "tau_out": 2 * ms,
    "gain_ei": 1.0,  # scales the E-to-I weights
    "gain_ie": 1.0,  # scales the I-to-E weights
}

NEEDED = ("E_L", "tau_gaba", "tau_out", "gain_ei", "gain_ie")  # of every model: the protocols set them

# The control with no rhythm, called COBA in the notebook.
LOOP_OFF = {"gain_ei": 0.0, "gain_ie": 0.0}

# Brian2's name for the `w` of `Model.on_spike`. It allows no synapse a name that its target has, such as AdEx's w.
WEIGHT = "w_syn"

# weights: (source, target, unit)
PROJECTIONS = {
    "w_in": ("input", "exc", uS),
    "w_ei": ("exc", "inh", uS),
    "w_ie": ("inh", "exc", uS),
    "w_out": ("exc", "out", 1.0),
}


@dataclass(frozen=True)
class Cell:
    """One kind of cell, in Brian2's words. It has a voltage `v`, which starts at `E_L`.

    A variable `x` starts at the parameter `x_start` if the model has one, and otherwise at 0.
    """

    equations: str = CELL
    threshold: str = "v >= V_th"
    reset: str = "v = V_reset"
    refractory: str = "t_ref"

    def group(self, name: str, size: int, method: str, namespace: Mapping[str, Quantity], clock: Clock) -> NeuronGroup:
        rules = {"threshold": self.threshold, "reset": self.reset, "refractory": self.refractory}
        return NeuronGroup(size, self.equations, method, **rules, namespace=namespace, clock=clock, name=name)


@dataclass(frozen=True)
class Model:
    """Equations and default parameters. `on_spike` says what a spike does through each set of weights."""

    name: str
    exc: Cell = Cell()
    inh: Cell = Cell()
    parameters: Mapping[str, Quantity | float] = field(default_factory=lambda: dict(PARAMETERS))
    on_spike: Mapping[str, str] = field(
        default_factory=lambda: {
            "w_in": "g_e_post += w",
            "w_ei": "g_e_post += gain_ei * w",
            "w_ie": "g_i_post += gain_ie * w",
            "w_out": ON_READOUT_SPIKE,
        }
    )
    method: str = "exponential_euler"

    def __post_init__(self) -> None:
        for what, given, needed in (("parameters", self.parameters, NEEDED), ("on_spike", self.on_spike, PROJECTIONS)):
            if missing := [name for name in needed if name not in given]:
                raise InputError(f"The {what} of the model {self.name!r} must include {', '.join(missing)}.")

    def __repr__(self) -> str:
        return f"<Model {self.name!r}, by {self.method}>\n{_listed('parameters', self.parameters)}"

    @property
    def equations_hash(self) -> str:
        return digest(self.exc, self.inh, self.on_spike, self.method, READOUT)

    @staticmethod
    def sign(name: str) -> Sign:
        """The sign that a parameter must have, by the field's naming: times, conductances, gains."""
        bare = name.rpartition(".")[2]
        if bare.startswith("tau") or bare in ("C", "g_L"):
            return "positive"
        return "non-negative" if bare.startswith(("g_", "gain", "t_")) else "any"

    def source(self, owner: str, name: str) -> str:
        """The parameter that a population or set of synapses means by `name`."""
        return f"{owner}.{name}" if f"{owner}.{name}" in self.parameters else name

    def starts(self, group: str) -> dict[str, str]:
        """The variables of "exc" or "inh" that do not start at 0, and the parameter at which each starts."""
        declared = re.findall(r"^\s*(?:d(\w+)\s*/\s*dt\b|(\w+)\s*:)", getattr(self, group).equations, re.MULTILINE)
        named = {name: self.source(group, f"{name}_start") for name in map("".join, declared)}
        return {"v": self.source(group, "E_L")} | {name: p for name, p in named.items() if p in self.parameters}

    def named_in(self, owner: str) -> list[str]:
        """The parameters in the text of a population or set of synapses, by their bare names."""
        texts = {"exc": vars(self.exc).values(), "inh": vars(self.inh).values(), "out": [READOUT]}
        words = re.findall(r"\w+", " ".join(map(str, texts[owner])) if owner in texts else self.on_spike[owner])
        return sorted({word for word in words if self.source(owner, word) in self.parameters})

    @cached_property
    def used(self) -> set[str]:
        """The parameters that make a difference."""
        named = {self.source(owner, n) for owner in ("exc", "inh", "out", *PROJECTIONS) for n in self.named_in(owner)}
        return named | {name for group in ("exc", "inh") for name in self.starts(group).values()}

    def check_used(self, names: Iterable[str]) -> None:
        for name in set(names) - self.used:
            raise InputError(f"The equations of the model {self.name!r} do not use {name}, so it cannot be varied.")


def weighted(on_spike: str, weight: str = WEIGHT) -> str:
    """What a spike does, with `weight` in place of w."""
    return re.sub(r"\bw\b", weight, on_spike)


MODELS: dict[str, Model] = {}


def register(model: Model) -> Model:
    """Let network files refer to `model` by its name."""
    make_known(model)
    MODELS[model.name] = model
    return model


def make_known(model: Model) -> None:
    """Register `model`, unless its equations already have its name: their parameters then stay as registered."""
    if MODELS.setdefault(model.name, model).equations_hash != model.equations_hash:
        raise InputError(f"Other equations are already registered as {model.name!r}; choose a new name.")


def model_named(name: str) -> Model:
    if name not in MODELS:
        advice = "To use your own, first `import` the module that registers it."
        raise InputError(f"{unknown('model', name, MODELS)} {advice}")
    return MODELS[name]


PING = register(Model("ping"))


@dataclass(frozen=True, eq=False)
class PingNetwork:
    """A model with its parameters and weights.

    Attributes
    ----------
    weights : mapping of "w_in", "w_ei", "w_ie" and "w_out" to arrays of shape (sources, targets)
        In microsiemens, except the dimensionless `w_out`. Never negative.
    parameters : mapping of name to quantity
        Those not given take the model's values.
    history : mapping
        How the network was made, as plain JSON data.
    readout_scale : float
        The spiking readout fires as if its input were multiplied by this. Nothing else depends on it.
    scaled_for : str
        The `dynamics_hash` that the network had when that scale was set.
    """

    weights: Mapping[str, NDArray[np.floating]]
    parameters: Mapping[str, Quantity | float] = field(default_factory=dict)
    model: Model = PING
    dt: Quantity = field(default_factory=lambda: 0.1 * ms)
    name: str = "untrained"
    history: Mapping[str, object] = field(default_factory=dict)
    readout_scale: float = 1.0
    scaled_for: str = ""

    def __post_init__(self) -> None:
        checked("dt", self.dt, ms, "positive")
        object.__setattr__(self, "readout_scale", float(single("readout_scale", self.readout_scale, 1.0, "positive")))
        parameters = self.check_parameters({**self.model.parameters, **self.parameters})
        for name, value in parameters.items():
            single(name, value, value)
        object.__setattr__(self, "parameters", parameters)
        if set(self.weights) != set(PROJECTIONS) or any(np.ndim(w) != 2 for w in self.weights.values()):
            raise InputError(f"The weights must be the matrices {', '.join(PROJECTIONS)}.")
        for name, (source, target, _) in PROJECTIONS.items():
            checked(name, self.weights[name], 1.0, "non-negative")
            shape, wanted = self.weights[name].shape, (self.sizes[source], self.sizes[target])
            if shape != wanted or 0 in shape:
                raise InputError(f"{name} has shape {shape}, but {source} to {target} needs {wanted}, not empty.")

    def __repr__(self) -> str:
        lines = [
            f"<PingNetwork {self.name!r}: model {self.model.name!r}, steps of {text(self.dt)}>",
            _listed("cells", self.sizes),
            f"weights: {', '.join(self.weights)}",
            _listed("parameters", self.parameters),
        ]
        return "\n".join(lines)

    @classmethod
    def random(
        cls, seed: int, model: Model = PING, inputs: int = 784, exc: int = 1024, inh: int = 256, classes: int = 10
    ) -> PingNetwork:
        """An untrained network, drawn as in the notebook. Summed weights do not depend on the sizes."""
        rng = np.random.default_rng(seed)

        def drawn(total: float, sources: int, targets: int) -> NDArray[np.float32]:
            return (rng.normal(total, total / 10, (sources, targets)).clip(0) / sources).astype(np.float32)

        kept = 0.05
        weights = {
            "w_in": drawn(0.9 / kept, inputs, exc) * (rng.random((inputs, exc)) < kept),
            "w_ei": drawn(1.0, exc, inh),
            "w_ie": drawn(2.0, inh, exc),
            "w_out": drawn(1.0, exc, classes),
        }
        return cls(weights, model=model)

    @property
    def sizes(self) -> dict[str, int]:
        """Cells in "input", "exc", "inh" and "out"."""
        inputs, exc = self.weights["w_in"].shape
        return {"input": inputs, "exc": exc, "inh": len(self.weights["w_ie"]), "out": self.weights["w_out"].shape[1]}

    @cached_property
    def weights_hash(self) -> str:
        return digest(self.weights)

    @cached_property
    def dynamics_hash(self) -> str:
        """A hash of everything that decides what the network does, up to the input of the readouts."""
        return digest(self.model.equations_hash, self.parameters, self.dt, self.weights_hash)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of everything that decides what the network does."""
        return digest(self.dynamics_hash, self.readout_scale)

    @property
    def has_readout_scale(self) -> bool:
        """Whether `readout_scale` was set for the network as it is now. If not, a study sets it first."""
        return self.scaled_for == self.dynamics_hash

    def with_readout_scale(self, scale: float) -> PingNetwork:
        """The same network, with a scale that every study leaves as it is."""
        return replace(self, readout_scale=scale, scaled_for=self.dynamics_hash)

    def check_parameters(self, values: Mapping[str, Quantity | float]) -> dict[str, Quantity]:
        """`values`, each one value or several, provided that the names, units and signs suit the model."""
        for name in values.keys() - self.model.parameters.keys():
            raise unknown("parameter", name, self.model.parameters)
        values = {name: checked(name, v, self.model.parameters[name], Model.sign(name)) for name, v in values.items()}
        for name, value in values.items():
            if name.endswith("t_ref"):  # Brian2 would round it quietly
                for period in np.unique(value[value > 0 * ms] / ms):
                    steps_in(name, period * ms, self.dt)
        return values

    def with_parameters(self, changes: Mapping[str, Quantity | float]) -> PingNetwork:
        """The same weights under other biophysics, such as `{"tau_gaba": 12 * ms}` or `LOOP_OFF`."""
        return replace(self, parameters={**self.parameters, **changes})

    def with_model(self, model: Model) -> PingNetwork:
        """The same weights in other cells. Parameters are the new model's, except where this network had its own."""
        own = {name: v for name, v in self.parameters.items() if text(v) != text(self.model.parameters[name])}
        kept = {name: value for name, value in own.items() if name in model.parameters}
        name, history = f"{self.name}-{model.name}", {"weights_of": self.name}
        return replace(self, parameters=kept, model=model, name=name, history=history)

    def to_brian2(self) -> Network:
        """A plain Brian2 network at rest, with the groups "input", "exc", "inh" and "out".

        Give it input with `network["input"].set_spikes(...)`. The synapses are named after their weights.
        """
        clock, sizes = Clock(self.dt), self.sizes
        groups = {"input": SpikeGeneratorGroup(sizes["input"], [], [] * ms, clock=clock, when="start", name="input")}
        for name, cell in (("exc", self.model.exc), ("inh", self.model.inh)):
            groups[name] = cell.group(name, sizes[name], self.model.method, self.namespace(name), clock)
            for variable, parameter in self.model.starts(name).items():
                setattr(groups[name], variable, self.parameters[parameter])
        groups["out"] = NeuronGroup(
            sizes["out"],
            READOUT,
            threshold="u >= u_th",
            reset="u -= u_th",
            method="exact",
            namespace=self.namespace("out") | {"u_th": 1 / self.readout_scale},
            clock=clock,
            name="out",
        )
        groups["out"].thresholder["spike"].when = "after_synapses"  # it counts the E spikes of the same step

        network = Network(groups.values())
        for name, (source, target, _) in PROJECTIONS.items():
            network.add(self.synapses(name, name, groups[source], groups[target], self.model.on_spike[name]))
        network["w_in"].pre.when = "before_groups"  # input acts in its own step, recurrent spikes in the next
        return network

    def synapses(self, name: str, weights: str, source: Group, target: Group, on_spike: str) -> Synapses:
        """Dense synapses that hold one of the matrices."""
        variable = f"{WEIGHT} : {'1' if weights == 'w_out' else 'siemens'} (constant)"
        namespace = self.namespace(weights)
        synapses = Synapses(
            source, target, variable, on_pre=weighted(on_spike), namespace=namespace, clock=target.clock, name=name
        )
        pre, post = np.indices(self.weights[weights].shape, dtype=np.int32).reshape(2, -1)
        synapses.connect(i=pre, j=post)
        setattr(synapses, WEIGHT, self.weights[weights].ravel().astype(float) * PROJECTIONS[weights][2])
        return synapses

    def namespace(self, owner: str) -> dict[str, Quantity]:
        """The parameters that one population or set of synapses sees, without their prefix."""
        return namespace_of(self.parameters, owner)


def _listed(title: str, values: Mapping[str, Quantity | float]) -> str:
    pairs = (f"{name}={text(value).replace(' ', '')}" for name, value in values.items())
    return fill(f"{title}: {', '.join(pairs)}", 100, subsequent_indent="  ", max_lines=10, placeholder=" ...")


def namespace_of(parameters: Mapping[str, Quantity], owner: str) -> dict[str, Quantity]:
    shared, prefix = {name: value for name, value in parameters.items() if "." not in name}, f"{owner}."
    return shared | {name.removeprefix(prefix): v for name, v in parameters.items() if name.startswith(prefix)}
