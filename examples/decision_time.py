"""A small decision-time study on a network with a leakier E cell. Copy it and edit the settings."""

from brian2 import ms, uS

from gabalab.models import load_network
from gabalab.protocols import decision_time

network = load_network("fixed-rate-42").with_parameters({"exc.g_L": 0.08 * uS})

results = decision_time(
    network, decays=[3, 6, 12, 24] * ms, images=100, encodings=5, target=0.9, controls=False, out="leaky-results"
)

table = results[["peak", "accuracy", "decision_time", "target_time", "voltage_target_time", "target_spikes"]]
print(table.sel(statistic="estimate").squeeze(drop=True).to_pandas().round(2))
