"""Give a trained network SOM cells, which inhibit the E cells slowly, and stimulate them for half of the trial."""

from dataclasses import replace

import matplotlib.pyplot as plt
from brian2 import ms, nA, nF, uS

import gabalab
from gabalab.models import PING, Cell, Electrode, Population, Projection, register

pyramidal = Cell(
    """
    dv/dt = (g_L*(E_L - v) + g_e*(E_e - v) + (g_i + g_som)*(E_i - v)) / C : volt (unless refractory)
    dg_e/dt = -g_e / tau_ampa : siemens
    dg_i/dt = -g_i / tau_gaba : siemens
    dg_som/dt = -g_som / tau_som : siemens
    """
)
som_cell = {"som.C": 1 * nF, "som.g_L": 0.05 * uS, "som.t_ref": 2 * ms}
SOM = register(
    replace(
        PING,
        name="som",
        exc=pyramidal,
        populations={"som": Population(64)},
        projections={
            "w_es": Projection("exc", "som", "g_e_post += w", total=1 * uS, probability=0.2),
            "w_se": Projection("som", "exc", "g_som_post += gain_som * w", total=0.1 * uS, probability=0.5),
        },
        electrodes={"light": Electrode("som", "amplitude * int(t >= 100*ms)")},
        parameters={**PING.parameters, **som_cell, "tau_som": 20 * ms, "gain_som": 1.0, "amplitude": 0 * nA},
    )
)

if __name__ == "__main__":
    network = gabalab.load_network("fixed-rate-42").with_model(SOM)
    gabalab.save_network(network, "som.npz")

    lit = network.with_parameters({"amplitude": 1 * nA})
    outcome = gabalab.present(lit, gabalab.load_images("test")[0], record="som.v")
    figure, (above, below) = plt.subplots(2, sharex=True, layout="constrained", height_ratios=(3, 1))
    gabalab.plot_raster(outcome, axes=above)
    gabalab.plot_trace(outcome, "som.v", axes=below)
    figure.savefig("som.png")

    grid = {"gain_som": [0, 1, 3], "amplitude": [0, 1] * nA}
    results = gabalab.sweep(network, grid=grid, measures=["accuracy", "e_rate", "frequency"], images=50)
    print(results[["accuracy", "e_rate", "frequency"]].sel(statistic="estimate").squeeze(drop=True).to_dataframe())
