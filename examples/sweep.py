"""Trade the input's rate against its duration, at three decays. Copy it and edit the settings."""

from brian2 import Hz, ms

from gabalab.protocols import Span, sweep, sweep_figure

results = sweep(
    "fixed-rate-42",
    paired={"rate": [10, 25, 50, 100] * Hz, "duration": [200, 80, 40, 20] * ms},
    grid={"tau_gaba": Span(3 * ms, 12 * ms, count=3, log=True)},
    measures=["accuracy", "spikes"],
    seeds=[0, 1],
    out="trade-results",
)

print(results.accuracy.sel(network="fixed-rate-42", statistic="estimate").mean("seed").to_pandas())
sweep_figure(results, "rate", by="tau_gaba", width=120, out="trade.pdf", overwrite=True)
