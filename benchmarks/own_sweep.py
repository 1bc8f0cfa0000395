"""A sweep of your own model against the loops that one would write by hand on Brian2's standalone device.

    python benchmarks/own_sweep.py [POINTS] [CORES]

The model is a sparse PING network of 400 noisy cells, run for 1 s at each of 200 values of the inhibitory decay.
Every contender finds the E cells' rate at each point, on the same cores (default: all), and is timed as a whole
process, with its imports and its compiling. The sweeps write no folder, as the loops draw no figure.

The loops use a process for each core. The one that rebuilds keeps a folder for each, so `make` compiles only the files
that a point changes. The one with `run_args` builds once.
"""

import gc
import json
import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from brian2 import Network, NeuronGroup, SpikeMonitor, Synapses, device, ms, mV, second, seed, set_device
from joblib import cpu_count
from timing import in_a_process

EQUATIONS = """
dv/dt = (drive - (v + 65*mV) - g_e * v - g_i * (v + 75*mV)) / tau_m + mV * xi / sqrt(tau_m) : volt (unless refractory)
dg_e/dt = -g_e / (2*ms) : 1
dg_i/dt = -g_i / tau_gaba : 1
drive : volt (constant)
tau_m : second (constant)
tau_gaba : second (shared, constant)
"""
EXC, INH, DURATION = 320, 80, 1 * second

built = {}  # the standalone network, which forked processes inherit


def build(decay):
    cells = NeuronGroup(EXC + INH, EQUATIONS, "euler", threshold="v > -50*mV", reset="v = -65*mV", refractory=2 * ms)
    exc, inh = cells[:EXC], cells[EXC:]
    cells.v, cells.tau_gaba = "-65*mV + rand() * 15*mV", decay
    exc.drive, exc.tau_m, inh.drive, inh.tau_m = "(30 + 2 * randn()) * mV", 20 * ms, 10 * mV, 8 * ms
    excitation = Synapses(exc, inh, on_pre="g_e += 0.04", delay=1 * ms)
    inhibition = Synapses(inh, cells, on_pre="g_i += 0.1", delay=1 * ms)
    excitation.connect(p=0.2)
    inhibition.connect(p=0.5)
    spikes = SpikeMonitor(exc, name="exc")
    return Network(cells, excitation, inhibition, spikes), cells, spikes


def experiment(decay):
    network, _, spikes = build(decay)
    network.run(DURATION)
    return spikes


def rate(spikes):
    return float(spikes.num_spikes / (EXC * DURATION))


def rebuilding(decays):
    rates = []
    with tempfile.TemporaryDirectory() as folder:
        for decay in decays:
            set_device("cpp_standalone", directory=folder)
            seed(0)
            rates.append(rate(experiment(decay * ms)))
            device.reinit()
            gc.collect()  # so that the next objects get the same names, and their files need not be compiled again
    return rates


def with_run_args(decays, cores):
    with tempfile.TemporaryDirectory() as folder:
        set_device("cpp_standalone", build_on_run=False)
        seed(0)
        network, built["cells"], built["spikes"] = build(decays[0] * ms)
        network.run(DURATION)
        device.build(directory=folder, run=False)
        return in_processes(running_again, decays, cores)


def running_again(decays):
    rates = []
    for decay in decays:
        device.run(run_args={built["cells"].tau_gaba: decay * ms}, results_directory=f"results-{os.getpid()}")
        rates.append(rate(built["spikes"]))
    return rates


def in_processes(loop, decays, cores):
    with multiprocessing.get_context("fork").Pool(cores) as pool:
        return np.concatenate(pool.map(loop, np.array_split(decays, cores)))


def swept(subject, name, decays, cores, **more):
    import gabalab

    return gabalab.sweep(subject, grid={name: decays * ms}, measures="rate", jobs=cores, **more)["rate"].values[0]


def swept_network(decays, cores):
    import gabalab.device  # noqa: F401

    set_device("gabalab")
    seed(0)
    return swept(build(5 * ms)[0], "tau_gaba", decays, cores, duration=DURATION)


CONTENDERS = {
    "standalone, rebuilding": lambda *study: in_processes(rebuilding, *study),
    "sweep of a function": lambda *study: swept(experiment, "decay", *study),
    "standalone, with run_args": with_run_args,
    "sweep of a network": swept_network,
}


def compare(points, cores):
    print(f"{points} points on {cores} core(s)\n{'':28}{'seconds':>9}{'speed-up':>10}{'mean rate (Hz)':>16}")
    with tempfile.TemporaryDirectory() as folder:
        file, seconds = Path(folder) / "rates.json", []
        for name in CONTENDERS:
            seconds.append(in_a_process(__file__, "--one", name, points, cores, file)[0])
            ratio = f"{seconds[-2] / seconds[-1]:.1f}x" if name.startswith("sweep") else ""
            print(f"{name:28}{seconds[-1]:9.1f}{ratio:>10}{np.mean(json.loads(file.read_text())):16.1f}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        name, points, cores, file = sys.argv[2:]
        Path(file).write_text(json.dumps(CONTENDERS[name](np.linspace(3, 12, int(points)), int(cores)).tolist()))
    else:
        compare(int(sys.argv[1]) if sys.argv[1:] else 200, int(sys.argv[2]) if sys.argv[2:] else cpu_count())
