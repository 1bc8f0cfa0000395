"""The protocols that replay a frozen PING network."""

from typing import Annotated

from cyclopts import Parameter

from gabalab.cli.options import Many, Output, Simulation, Stimulus, given, quantities, quantity

__all__ = ["PROTOCOLS"]


def decision_time(
    *,
    output: Output,
    network: Many = None,
    images: int | None = None,
    encodings: int | None = None,
    decay: Many = None,
    stimulus: Stimulus = Stimulus(),
    target: float = 0.8,
    no_controls: bool = False,
    quick: bool = False,
    simulation: Simulation = Simulation(),
) -> None:
    """How the inhibitory decay sets the rhythm, the time to a decision and its cost in spikes.

    Parameters
    ----------
    network
        Shipped names or network files. Default: fixed-rate-42.
    images
        Test images, drawn evenly from the digits. Default: 500.
    encodings
        Poisson encodings of each image. Default: 10.
    decay
        Inhibitory decays in ms. Default: 19 from 3 to 30.
    target
        The accuracy whose cost is measured, from 0 to 1.
    no_controls
        Leave out the constant-charge and loop-off controls.
    quick
        The same study on 30 images and 5 encodings.
    """
    sizes = {"images": 30, "encodings": 5} if quick else {}
    chosen = given(networks=network, images=images, encodings=encodings, decays=quantities("--decay", decay, "ms"))
    output.run(
        "decision_time",
        **sizes | chosen,
        **stimulus.quantities(),
        target=target,
        controls=not no_controls,
        **vars(simulation),
    )


def streaming(
    *,
    output: Output,
    network: Many = None,
    images: int | None = None,
    digits: int = 10,
    duration: Many = None,
    rate: Many = None,
    window: str | None = None,
    quick: bool = False,
    simulation: Simulation = Simulation(),
) -> None:
    """How briefly and how faintly digits can follow each other, with no reset between them.

    Parameters
    ----------
    network
        Shipped names or network files, which share the streams. Default: fixed-rate-42, -43 and -44.
    images
        Segments at each duration and rate. Default: 1200.
    digits
        In one stream.
    duration
        Of a digit, in ms. Default: 12 from 2 to 200.
    rate
        Input rates of a full pixel, in Hz. Default: 15 from 0.01 to 200.
    window
        A fixed readout window, in ms. Default: the digit's own duration.
    quick
        The same study on 6 streams.
    """
    chosen = given(
        networks=network,
        images=images,
        durations=quantities("--duration", duration, "ms"),
        rates=quantities("--rate", rate, "Hz"),
        window=None if window is None else quantity("--window", window, "ms"),
    )
    output.run("streaming", **({"images": 6 * digits} if quick else {}) | chosen, digits=digits, **vars(simulation))


def masking(
    *,
    output: Output,
    network: Many = None,
    control: Many = None,
    retention: Annotated[list[float] | None, Parameter(consume_multiple=True)] = None,
    images: int | None = None,
    masks: int = 10,
    stimulus: Stimulus = Stimulus(),
    quick: bool = False,
    simulation: Simulation = Simulation(),
) -> None:
    """How little of a digit's foreground PING needs, beside an ANN that sees the same masks.

    Parameters
    ----------
    network
        Shipped names or network files. Default: fixed-rate-42, -43 and -44.
    control
        Shipped names or files of ANNs. Default: ann-42, -43 and -44.
    retention
        Probabilities q that a foreground pixel is kept. Default: 9 from 0 to 1.
    images
        Test images, drawn evenly from the digits. Default: all.
    masks
        Of each image, for the calibration of the ANNs.
    quick
        The same study on 150 images.
    """
    chosen = given(networks=network, controls=control, retentions=retention, images=images)
    output.run(
        "masking",
        **({"images": 150} if quick else {}) | chosen,
        masks=masks,
        **stimulus.quantities(),
        **vars(simulation),
    )


def stopping(
    *,
    output: Output,
    network: Many = None,
    images: int | None = None,
    validation: int | None = None,
    decay: Many = None,
    tolerance: float = 0.005,
    stimulus: Stimulus = Stimulus(),
    quick: bool = False,
    simulation: Simulation = Simulation(),
) -> None:
    """What rules that decide online save in time and spikes, beside a fixed deadline.

    Parameters
    ----------
    network
        Shipped names or network files. Default: fixed-rate-42.
    images
        Test images, drawn evenly from the digits. Default: all.
    validation
        Validation images, on which the thresholds are fitted. Default: all.
    decay
        Inhibitory decays in ms. Default: 19 from 3 to 30.
    tolerance
        The accuracy, from 0 to 1, that a rule may give up on the validation images.
    quick
        The same study on 200 test and 200 validation images.
    """
    sizes = {"images": 200, "validation": 200} if quick else {}
    chosen = given(networks=network, images=images, validation=validation, decays=quantities("--decay", decay, "ms"))
    output.run("stopping", **sizes | chosen, tolerance=tolerance, **stimulus.quantities(), **vars(simulation))


PROTOCOLS = [decision_time, streaming, masking, stopping]
