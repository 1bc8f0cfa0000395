"""Gamma in a network of pyramidal, PV and SOM cells, swept over the PV cells' decay and the SOM cells' drive.

The function is plain Brian2, in two stages. Only the lines after it are gabalab's.
"""

from brian2 import Network, NeuronGroup, SpikeMonitor, Synapses, ms, mV, second

import gabalab

CELL = """
dv/dt = (drive + synaptic - (v - E_L)) / tau_m + noise * xi / sqrt(tau_m) : volt (unless refractory)
synaptic = -g_e * v - (g_pv + g_som) * (v - E_i) : volt
dg_e/dt = -g_e / tau_e : 1
dg_pv/dt = -g_pv / tau_pv : 1
dg_som/dt = -g_som / tau_som : 1
drive : volt
tau_m : second
"""
E_L, E_i, noise = -65 * mV, -75 * mV, 1.5 * mV
tau_e, tau_som = 2 * ms, 20 * ms


def experiment(tau_pv, som_drive):
    cells = NeuronGroup(400, CELL, threshold="v > -50*mV", reset="v = E_L", refractory=2 * ms, method="euler")
    pyr, pv, som = cells[:320], cells[320:370], cells[370:]
    cells.v = "E_L + rand() * 15 * mV"
    pyr.tau_m, pv.tau_m, som.tau_m = 20 * ms, 8 * ms, 20 * ms

    excitation = Synapses(pyr, cells, "w : 1", on_pre="g_e += w", delay=1 * ms)
    excitation.connect(p=0.2)
    excitation.w = "0.002 + 0.04 * int(j >= 320 and j < 370) + 0.005 * int(j >= 370)"
    fast = Synapses(pv, cells[:370], on_pre="g_pv += 0.15", delay=1 * ms)
    fast.connect(p=0.5)
    slow = Synapses(som, cells[:370], on_pre="g_som += 0.03", delay=1 * ms)
    slow.connect(p=0.5)
    network = Network(cells, excitation, fast, slow)

    pyr.drive, pv.drive = "(32 + 2 * randn()) * mV", 10 * mV
    network.run(200 * ms)  # the rhythm settles

    som.drive = som_drive
    monitors = {"pyr": SpikeMonitor(pyr), "pv": SpikeMonitor(pv), "som": SpikeMonitor(som)}
    network.add(monitors)
    network.run(1 * second)
    return monitors


grid = {"tau_pv": [4, 6, 9, 12] * ms, "som_drive": [0, 16, 22] * mV}
measures = ["frequency", "gamma_power", "pyr.participation", "pyr.pv.lag", "som.rate", "pyr.spectrum"]
results = gabalab.sweep(
    experiment, grid=grid, seeds=range(5), control={"som_drive": 0 * mV}, measures=measures, out="three-classes"
)
print(results["frequency"].mean("seed").to_pandas().round(1))
gabalab.sweep_figure(results, "tau_pv", by="som_drive", width=170, out="three-classes.pdf", overwrite=True)
