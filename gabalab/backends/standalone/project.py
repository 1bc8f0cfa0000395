"""Write the standalone project of a blueprint into the current folder.

Brian2's device and preferences are global, so this runs in a process of its own, which reads its order
from standard input.
"""

import pickle
import shutil
import sys
from collections.abc import Iterator, Mapping
from importlib import import_module
from pathlib import Path
from typing import Any

import brian2
import numpy as np
from brian2 import Equations, Network, NeuronGroup, SpikeGeneratorGroup, Synapses, prefs, second
from brian2.equations.codestrings import Expression
from brian2.equations.equations import SingleEquation
from brian2.units.fundamentalunits import get_or_create_dimension

from gabalab.backends.standalone.blueprint import Blueprint, Part, Runner

LOADED = {
    "SpikeGeneratorGroup": ("neuron_index", "_timebins", "_lastindex", "_spikespace"),
    "NeuronGroup": ("_spikespace",),
    "Synapses": ("_synaptic_pre", "_synaptic_post", "N"),
}

# Most of a build goes on parsing the same standard headers for each of some thirty files.
PRECOMPILED_HEADER = """
PLAIN_FLAGS := $(CXXFLAGS)
CXXFLAGS += -include objects.h
$(OBJS): objects.h.gch
objects.h.gch:
\t$(CXX) $(PLAIN_FLAGS) -x c++-header objects.h -o $@
"""


def write_project(blueprint: Blueprint, device_name: str, preferences: Mapping[str, object]) -> None:
    on_gpu = device_name == "cuda_standalone"
    if on_gpu:
        import_module("brian2cuda")
    prefs.reset_to_defaults()  # a user's preference file would change the program but not its cache key
    for kind in (
        "include",
        "library",
        "runtime_library",
    ):  # Python's own folders: not needed, and a $ in one stops make
        prefs[f"codegen.cpp.{kind}_dirs"] = []
    prefs.update(preferences)
    prefs.core.default_float_dtype = np.dtype(blueprint.precision).type
    prefs.core.stop_on_keyboard_interrupt = False  # Brian2 would end the run early, and report success
    brian2.set_device(device_name, build_on_run=False)
    device = brian2.get_device()
    brian2.defaultclock.dt = blueprint.dt * second  # Brian2CUDA's synapses know no other clock

    owners: dict[str, Any] = {}
    for name, part in blueprint.parts.items():
        owners[name] = _synapses(name, part, owners) if part.ends else _group(name, part)
    # Added last, so that synapses do not take their targets' constants for their own.
    for name, part in blueprint.parts.items():
        _add_arrays(owners[name], part)
    slow = [pair for name, part in blueprint.parts.items() for pair in _schedule(owners[name], part)]
    network = Network(*owners.values(), name="network")
    network.schedule = blueprint.schedule

    device.insert_code("before_start", "rounds::take_standard_output();")
    for name, part in blueprint.parts.items():
        for variable in (*part.dtypes, *part.traces, *LOADED[part.kind]):
            if variable in owners[name].variables:
                device.insert_code("main", _expose(name, owners[name].variables[variable], on_gpu))
    device.insert_code("main", "rounds::serve(network, defaultclock);")  # until the synapses are loaded
    network.run(0 * second, namespace={})  # prepares the spike queues and the schedule
    for runner, every in slow:
        device.insert_code("main", f"rounds::slow_down<_run_{runner.codeobj.name}, {every}>(network);")
    device.insert_code("main", "network.add(&defaultclock, rounds::record);")
    device.insert_code("main", "rounds::serve(network, defaultclock);")
    device.headers.append('"rounds.h"')
    device.build(".", compile=False, run=False)
    shutil.copy(Path(__file__).with_name("rounds.h"), ".")
    if not on_gpu:
        with Path("makefile").open("a") as makefile:
            makefile.write(PRECOMPILED_HEADER)


def _equations(part: Part) -> Equations:
    return Equations(
        [
            SingleEquation(
                item.kind,
                item.name,
                get_or_create_dimension(item.dim),
                item.value_type,
                None if item.expression is None else Expression(item.expression),
                list(item.flags),
            )
            for item in part.equations
        ]
    )


def _dtypes(part: Part) -> dict[str, type]:
    return {variable: bool if dtype == "bool" else np.dtype(dtype).type for variable, dtype in part.dtypes.items()}


def _group(name: str, part: Part) -> Any:
    if part.kind == "SpikeGeneratorGroup":
        return SpikeGeneratorGroup(part.size, [], [] * second, name=name)
    code = {runner.kind: runner.code for runner in part.runners}
    return NeuronGroup(
        part.size,
        _equations(part),
        method=lambda *_, **__: code["StateUpdater"],
        threshold=code.get("Thresholder"),
        reset=code.get("Resetter"),
        refractory=part.refractory or False,
        dtype=_dtypes(part),
        name=name,
    )


def _pathway(runner: Runner) -> str:
    # In float32, Brian2CUDA would take the "11." of "pre11.queue" for a number, and append an f.
    return f"pre{runner.order}_pathway"


def _synapses(name: str, part: Part, groups: Mapping[str, Any]) -> Synapses:
    pathways = {_pathway(runner): runner.code for runner in part.runners}
    synapses = Synapses(
        *(groups[end] for end in part.ends),
        model=_equations(part),
        on_pre=pathways,
        delay=dict.fromkeys(pathways, 0 * second),  # one number, where the default is one for each synapse
        dtype=_dtypes(part),
        name=name,
    )
    synapses._connect_called = True  # the pairs of cells arrive at run time, with the weights
    return synapses


def _add_arrays(owner: Any, part: Part) -> None:
    """Constants become shared variables, which change with no new build."""
    for name, dim in part.constants.items():
        dimensions, dtype = get_or_create_dimension(dim), _dtypes(part).get(name)
        owner.variables.add_array(name, 1, dimensions=dimensions, dtype=dtype, constant=True, scalar=True)
    for name in part.traces:
        owner.variables.add_array(name, part.size)


def _schedule(owner: Any, part: Part) -> Iterator[tuple[Any, int]]:
    """Put each runner in its place, and yield those that skip steps.

    They stay on the one clock: Brian2 compares clocks to 1e-14 s, which fails late in a long run.
    """
    for index, runner in enumerate(part.runners):
        match runner.kind:
            case "SpikeGeneratorGroup":
                made = owner
            case "StateUpdater":
                made = owner.state_updater
            case "SubexpressionUpdater":
                made = owner.subexpression_updater
            case "Thresholder":
                made = owner.thresholder["spike"]
            case "Resetter":
                made = owner.resetter["spike"]
            case "SynapticPathway":
                made = getattr(owner, _pathway(runner))
            case _:
                made = owner.run_regularly(runner.code, name=f"{owner.name}_code{index}")
                made.check_units = False  # traces are held as plain numbers
        made.when, made.order = runner.when, runner.order
        if runner.every > 1:
            yield made, runner.every


def _expose(owner: str, variable: Any, on_gpu: bool) -> str:
    host = brian2.get_device().get_array_name(variable, access_data=False)
    device = f"dev{host}" if on_gpu else host
    if on_gpu and variable.name == "_spikespace":
        device += "[0]"  # Brian2CUDA keeps one for each step of delay
    size = "" if variable.dynamic else f", {variable.size}"
    return f'rounds::expose("{owner}.{variable.name}", {host}, {device}{size});'


if __name__ == "__main__":
    try:
        write_project(*pickle.load(sys.stdin.buffer))
    except brian2.BrianObjectException as error:  # its own message only points to its cause
        sys.exit(repr(error.__cause__))
    except OSError as error:
        sys.exit(str(error))
