"""What the streaming study measures in each segment, and its statistics."""

import numpy as np
from numpy.typing import NDArray

from gabalab.analysis import Bootstrap
from gabalab.analysis.bootstrap import STATISTICS
from gabalab.analysis.curves import floor
from gabalab.datasets import Images
from gabalab.models.simulation import noise_index
from gabalab.protocols.replay import Replay
from gabalab.protocols.results import Variable
from gabalab.protocols.runner import Measures
from gabalab.protocols.stream.reading import RECORDING, end_to_end, read

__all__ = ["LEVELS", "measure_piece", "summarise"]

LEVELS = (0.2, 0.5, 0.8)  # the accuracies whose floors are measured
LEAST_LOSS = 0.05  # a share of a smaller loss is mostly noise


def measure_piece(replay: Replay, images: Images, digits: int, window: int | None) -> Measures:
    """One entry a segment. The same input spikes are run as streams, then each segment alone from rest."""
    streams, sizes, seconds = len(images) // digits, replay.network.sizes, float(replay.duration)
    positions = np.tile(np.arange(digits), streams)
    segments = replay.inputs(images.pixels, positions)
    inputs, index = end_to_end(segments, streams), noise_index(images.indices, position=positions)
    stream = read(inputs, replay.simulate(inputs, index[::digits], RECORDING, jobs=1), [replay.steps] * digits, window)
    alone = read(segments, replay.simulate(segments, index, RECORDING, jobs=1), [replay.steps], window)
    measures = {
        "credit": stream.credit(images.labels),
        "reset_credit": alone.credit(images.labels),
        "silent": stream.silent,
        "names_previous": (stream.predicted == np.roll(images.labels, 1)) & (stream.predicted != images.labels),
        "e_rate": stream.e_spikes / (sizes["exc"] * seconds),
        "i_rate": stream.i_spikes / (sizes["inh"] * seconds),
    }
    return {name: values.astype(np.float32) for name, values in measures.items()}


def summarise(measures: Measures, durations: NDArray, rates: NDArray, bootstrap: Bootstrap) -> dict[str, Variable]:
    """Each measure has shape (streams, digits, durations, rates). Whole streams are resampled."""

    def mean(name: str, first: int = 0) -> NDArray:
        return bootstrap.mean(measures[name][:, first:].mean(axis=1, dtype=float))

    def statistic(values: NDArray, units: str, description: str, *dims: str) -> Variable:
        return Variable(("statistic", *(dims or ("duration", "rate"))), bootstrap.interval(values), units, description)

    accuracy, positive = mean("credit"), rates > 0
    # A stream's first digit has none before it, so it is left out of what is said about carry-over.
    later, later_reset = mean("credit", first=1), mean("reset_credit", first=1)
    carried, loss = later_reset - later, later_reset[:, -1:] - later
    lost = bootstrap.interval(loss)[1] > LEAST_LOSS
    share = np.where(lost, carried / np.where(loss > 0, loss, np.nan), np.nan)
    by_duration = np.stack([floor(level, accuracy.swapaxes(1, 2), durations) for level in LEVELS], axis=1)
    by_rate = np.full((len(accuracy), len(LEVELS), len(durations)), np.nan)
    if positive.any():
        by_rate = np.stack([floor(level, accuracy[..., positive], rates[positive]) for level in LEVELS], axis=1)
    found = "interpolated; 0 if the least one tested suffices, and NaN if none does"
    each = ("stream", "digit", "duration", "rate")
    return {
        "accuracy": statistic(accuracy, "", "a tie among k classes earns 1/k, and a silent segment chance"),
        "reset_accuracy": statistic(mean("reset_credit"), "", "the same input spikes, each segment from rest"),
        "silent": statistic(mean("silent"), "", "share of segments with no input spike or no E spike"),
        "e_rate": statistic(mean("e_rate"), "Hz", "firing rate of an E cell"),
        "i_rate": statistic(mean("i_rate"), "Hz", "firing rate of an I cell"),
        "loss": statistic(loss, "", "accuracy at the longest duration with a reset, less that in this stream"),
        "carry_over": statistic(carried, "", "the part of that loss that a reset before each digit removes"),
        "carry_over_share": statistic(share, "", "carry-over / loss; NaN unless the loss is clearly above 5 points"),
        "names_previous": statistic(mean("names_previous", 1), "", "share of segments misread as the digit before"),
        "duration_floor": statistic(by_duration, "ms", f"the duration that reaches a level; {found}", "level", "rate"),
        "rate_floor": statistic(by_rate, "Hz", f"the rate that reaches a level; {found}", "level", "duration"),
        "segment_credit": Variable(each, measures["credit"], "", "what each segment earned"),
        "segment_reset_credit": Variable(each, measures["reset_credit"], "", "what it earned from rest"),
        "statistic": Variable(("statistic",), STATISTICS, "", "with a 95% interval, by bootstrap over streams"),
        "duration": Variable(("duration",), durations, "ms", "of one digit"),
        "rate": Variable(("rate",), rates, "Hz", "input rate of a pixel at full intensity"),
        "level": Variable(("level",), LEVELS, "", "an accuracy"),
    }
