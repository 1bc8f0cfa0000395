"""Fit the online stopping rules at two decays. Copy it and edit the settings."""

from brian2 import ms

from gabalab.protocols import stopping

results = stopping(decays=[6, 12] * ms, images=1000, validation=1000, tolerance=0.01, out="stop-results")

at_6_ms = results.sel(network="fixed-rate-42", decay=6, statistic="estimate", drop=True)
print(f"The voltage readout of the whole trial gives {at_6_ms.voltage_accuracy.item():.1%}")
print(at_6_ms[["threshold", "accuracy", "time", "spikes"]].to_pandas().round(3))
