"""What is used of Elephant. Import it from here: its own import would show each of a user's warnings only once."""

import warnings

with warnings.catch_warnings():
    from elephant import statistics
    from elephant.conversion import BinnedSpikeTrainView
    from elephant.phase_analysis import mean_phase_vector
    from elephant.signal_processing import butter, hilbert
    from elephant.spectral import welch_coherence, welch_psd
    from elephant.spike_train_correlation import correlation_coefficient

__all__ = [
    "BinnedSpikeTrainView",
    "butter",
    "correlation_coefficient",
    "hilbert",
    "mean_phase_vector",
    "statistics",
    "welch_coherence",
    "welch_psd",
]
