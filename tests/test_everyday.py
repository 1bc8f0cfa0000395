"""`import gabalab` has the everyday names, and each comes with a docstring whose example runs."""

import doctest
import inspect
import re
import subprocess
import sys

import pytest
from matplotlib import pyplot

import gabalab
from gabalab.errors import InputError
from gabalab.models import load_control
from gabalab.protocols import Stream

FUNCTIONS = [name for name in gabalab.__all__ if inspect.isfunction(getattr(gabalab, name))]

each_function = pytest.mark.parametrize("name", FUNCTIONS)


def test_the_names_are_those_of_the_subpackages_and_the_package_lists_them():
    assert {"simulate", "sweep", "analyse", "load_network", "load_results", "plot_raster"} <= set(FUNCTIONS)
    assert (gabalab.sweep, gabalab.simulate) == (gabalab.protocols.sweep, gabalab.backends.simulate)
    assert [name for name in FUNCTIONS if name not in gabalab.__doc__ or name not in dir(gabalab)] == []


def test_importing_the_package_waits_for_no_library_and_its_device_can_follow():
    script = "import sys, gabalab; assert 'numpy' not in sys.modules; import gabalab.device; gabalab.device.__file__"
    subprocess.run([sys.executable, "-c", script], check=True)


@each_function
def test_the_docstring_explains_each_parameter_and_what_is_returned(name):
    function = getattr(gabalab, name)
    signature, docstring = inspect.signature(function), inspect.getdoc(function)
    entries = re.findall(r"^(\S.*?)(?: :|$)", docstring.partition("\nParameters\n")[2], re.MULTILINE)
    assert set(signature.parameters) <= set(re.findall(r"\w+", " ".join(entries)))
    assert ("\nReturns\n" in docstring) == (signature.return_annotation is not None)


@each_function
def test_the_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(getattr(gabalab, name).__doc__, {"gabalab": gabalab}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    pyplot.close("all")
    assert attempted and not failed


@each_function
def test_a_misspelt_keyword_suggests_the_right_one(name):
    first = next(iter(inspect.signature(getattr(gabalab, name)).parameters))
    with pytest.raises(InputError, match=f"Did you mean '{first}'"):
        getattr(gabalab, name)(**{first + first[-1]: 1})


def test_what_a_notebook_prints_fits_a_screen():
    network, images = gabalab.load_network("fixed-rate-42"), gabalab.load_images("test")
    outcome = gabalab.present(network, images[:2], record=["exc.v", "inh.v"])
    parts = [outcome.spikes, outcome.spikes["exc"], outcome.traces, outcome.state]
    for shown in (network, network.model, images, load_control("ann-42"), Stream(network), outcome, *parts):
        lines = repr(shown).splitlines()
        assert len(lines) <= 15 and max(map(len, lines)) <= 100, repr(shown)
    assert re.search(r"exc +<Spikes: [\d,]+ spikes of 1,024 cells in 2 trials of 200 ms>", repr(outcome))
    assert "tau_gaba=6ms" in repr(network)
