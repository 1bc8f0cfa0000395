"""Your own measure. Copy it and edit it; then name it with --import.

gabalab sweep --import examples/own_measure.py examples/own_measure.toml --out own-results
"""

import numpy as np
from brian2 import ms

from gabalab.protocols import register_measure


@register_measure(ms)
def first_spike(shown):
    """Time of the first E spike."""
    fired = shown.spikes["exc"].counts > 0
    return np.where(fired.any(axis=1), fired.argmax(axis=1), np.nan) * shown.dt
