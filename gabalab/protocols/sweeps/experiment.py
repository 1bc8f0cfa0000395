"""A sweep: replay frozen networks at every point of a design, and measure each."""

import shutil
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Unpack

import numpy as np
import xarray as xr
from brian2 import Hz

from gabalab.analysis.bootstrap import STATISTICS
from gabalab.analysis.consensus import NO_FREQUENCY
from gabalab.cores import core_count
from gabalab.datasets import Images, sample_images
from gabalab.errors import InputError, suggesting
from gabalab.models import Networks, PingNetwork, load_networks
from gabalab.models.readout import MOST_SATURATED, WITHHELD
from gabalab.models.simulation import MOST_ENCODINGS
from gabalab.protocols.results import Variable, dataset, describe, load_results
from gabalab.protocols.runner import Runner
from gabalab.protocols.study import PIECES, Options, Study
from gabalab.protocols.sweeps.bench import FAILED, STATUSES, Bench
from gabalab.protocols.sweeps.cost import check_disk, disk_bytes, estimate
from gabalab.protocols.sweeps.design import Design, design
from gabalab.protocols.sweeps.measures import SPIKING, choose_measures
from gabalab.protocols.sweeps.points import Points
from gabalab.protocols.sweeps.settings import SETTINGS, default, single_suits, unit_of
from gabalab.storage import digest, user_path
from gabalab.units import text, unit_name, whole

__all__ = ["sweep"]

# Names in the result.
RESERVED = ("network", "seed", "pair", "sample", "statistic", "status", "cause", "no_frequency", "key")


@suggesting
def sweep(
    networks: Networks = "fixed-rate-42",
    *,
    grid: Mapping[str, object] | None = None,
    paired: Mapping[str, object] | None = None,
    sample: Mapping[str, object] | None = None,
    samples: int | None = None,
    fixed: Mapping[str, object] | None = None,
    measures: str | Callable | Sequence[str | Callable] = ("accuracy", "e_rate", "i_rate", "frequency"),
    images: int | Images = 100,
    encodings: int = 1,
    seeds: int | Sequence[int] = 0,
    data: str | Path | None = None,
    title: str = "Parameter sweep",
    dry_run: bool = False,
    **options: Unpack[Options],
) -> xr.Dataset:
    """Show the same images to each network, with each seed, at each point of grid x paired x sample.

    A name is a parameter of the model, such as "tau_gaba" or "exc.C", or one of `sweeps.settings.SETTINGS`, such as
    "rate". A value is a quantity, or text such as "6 ms".

    Parameters
    ----------
    networks : one or more shipped names, files or networks
    grid : for each name, its values or a `Span`. Each is a dimension of the result.
    paired : the same, but equally long and varied together, along the dimension "pair"
    sample, samples : for each name a `Span`, and the number of quasi-random points to draw in them
    fixed : one value for each name
    measures : built-in or registered names, or functions; see `register_measure`
    images : a number of test images, drawn evenly from the classes, or your own `Images`
    encodings : Poisson encodings of each image
    seeds : each decides the encodings, and any masks, dropped or added spikes and jitter
    data : a folder or file of your own data in place of MNIST
    title : of the report
    dry_run : return the points, trials, time and disk that the study would take, and write nothing
    **options : `backend`, `precision`, `jobs`, `scheduler`, `out`, `overwrite` and `progress`; see `Study`.
        The points that `out` already holds are kept, if this study includes them all.

    Returns
    -------
    xarray.Dataset
        Each measure with its interval, along the dimensions of the design.

    Examples
    --------
    >>> results = gabalab.sweep("fixed-rate-42", grid={"tau_gaba": ["4 ms", "9 ms"]}, measures="e_rate", images=4)
    >>> results.e_rate.dims
    ('network', 'seed', 'tau_gaba', 'statistic')
    """
    study, loaded, chosen = Study("sweep", **options), load_networks(networks), choose_measures(measures)
    tables = {"fixed": fixed, "grid": grid, "paired": paired, "sample": sample}
    plan = design(loaded, {kind: {} if table is None else table for kind, table in tables.items()}, samples, seeds)
    columns = plan.columns()
    study = study.in_single_if(single_suits(loaded, columns))
    names = [*RESERVED, *(name for table in tables.values() for name in table or ()), *(m.name for m in chosen)]
    for name in {name for name in names if names.count(name) > 1}:
        raise InputError(f"The result cannot have two variables called {name!r}. Rename your measure or parameter.")
    shown = sample_images(images, data, 0)
    for network in loaded:
        shown.check_fits(network.sizes["input"], network.sizes["out"])
    if any(measure.own or measure.name == "saturated" for measure in chosen):  # these read the output spikes
        loaded = [study.scaled(n, data, plan.fixed.get("rate", default("rate", n)) * Hz) for n in loaded]
    shared = (shown, whole("encodings", encodings, 1, MOST_ENCODINGS), chosen, study.backend)
    points = Points([Bench(n, *shared, str(study.precision)) for n in loaded], columns)

    folder = None if study.out is None else user_path(study.out)
    if folder and not study.overwrite:
        with suppress(InputError):  # `conduct` says what is wrong with anything else in the folder
            if points.contain(earlier := load_results(folder)):
                points.adopt_results(earlier)
    if folder:
        points.adopt_pieces(Runner(folder=folder / PIECES).stored())
    groups = points.missing()
    if folder:
        check_disk(folder, disk_bytes(points, groups))
    if dry_run:
        return estimate(points, groups, core_count(study.jobs))

    def compute(runner: Runner) -> xr.Dataset:
        points.compute(runner, groups)
        if np.all(points.status == FAILED):
            if runner.folder:
                shutil.rmtree(runner.folder, ignore_errors=True)
            raise InputError(f"Every point failed. The first: {points.cause[0]}")
        _withhold_saturated(points)
        return _assemble(points, plan, loaded)

    settings = {
        "title": str(title),
        "networks": [describe(network) for network in loaded],
        "fixed": {name: text(value * unit_of(name, loaded[0])) for name, value in plan.fixed.items()},
        "dimensions": {name: list(varied) for name, varied in plan.dimensions.items()},
        "coordinates_hash": digest(plan.dimensions),
        "measures": {m.name: {"share": m.share, "code_hash": m.own and m.own.fingerprint} for m in chosen},
        "images": describe(shown),
        "encodings": int(encodings),
    }
    return study.conduct(settings, compute, extends=points.contain)


def _withhold_saturated(points: Points) -> None:
    """Blank the spiking readout's measures wherever it saturates, and say so."""
    names = [measure.name for measure in points.measures]
    if spiking := [place for place, name in enumerate(names) if name in SPIKING]:
        saturated = np.flatnonzero(points.values[:, names.index("saturated"), 0] > MOST_SATURATED)
        points.values[np.ix_(saturated, spiking)] = np.nan
        points.cause[saturated] = f"{WITHHELD} Lower gain_out."


def _assemble(points: Points, plan: Design, networks: Sequence[PingNetwork]) -> xr.Dataset:
    dims, shape = ("network", *plan.dimensions), (len(networks), *plan.shape)
    coordinates = {
        "network": Variable(("network",), [network.name for network in networks], "", "network"),
        "seed": Variable(("seed",), plan.dimensions["seed"]["seed"].astype(np.int64), "", "decides the encodings"),
        "statistic": Variable(("statistic",), STATISTICS, "", "with a 95% interval, by Student's t over images"),
    }
    for dim, varied in plan.dimensions.items():
        for name in varied.keys() - {"seed"}:
            description = SETTINGS[name].description if name in SETTINGS else "parameter of the model"
            coordinates[name] = Variable((dim,), varied[name], unit_name(unit_of(name, networks[0])), description)
    variables = {
        m.name: Variable((*dims, "statistic"), points.values[:, k].reshape(*shape, 3), m.units, m.description)
        for k, m in enumerate(points.measures)
    }
    marks = {
        "status": (np.array(STATUSES, object)[points.status], "ok, diverged or failed; measures are NaN unless ok"),
        "cause": (points.cause, "why the point lacks some or all of its values"),
        "key": (points.keys_as_text(), "a hash of all that decides the point"),
    }
    if points.benches[0].counts_cycles:
        marks["no_frequency"] = points.no_frequency, NO_FREQUENCY
    variables |= {name: Variable(dims, values.reshape(shape), "", about) for name, (values, about) in marks.items()}
    return dataset(variables | dict(sorted(coordinates.items()))).set_coords(list(coordinates))
