"""Brian2's own tests, from its installed package."""

import re
import subprocess
import sys

import pytest

RUN = """
import gc, brian2, gabalab.device
gc.freeze()  # Brian2 collects garbage after each run
arguments = ["-vv", "-rpfE", "--tb=short", "--show-capture=no", "-p", "no:cacheprovider"]
{}
"""
FOR_DEVICES = """brian2.test(
    [], long_tests=True, test_codegen_independent=False, test_standalone="gabalab", build_options={"strict": True},
    fail_for_not_implemented=False, additional_args=arguments,
)"""
THE_OTHERS = """from brian2.tests import PreferencePlugin, make_argv
import pytest
plugin = PreferencePlugin(brian2.prefs)
plugin.device = "gabalab"
markers = "not standalone_compatible and not standalone_only and not long"
pytest.main(make_argv([brian2.__path__[0] + "/tests"], markers) + arguments, plugins=[plugin])"""


def outcomes(code, folder):
    """The names of the test functions with each outcome, and all that was printed."""
    done = subprocess.run([sys.executable, "-c", RUN.format(code)], cwd=folder, capture_output=True, text=True)
    found = {"PASSED": set(), "SKIPPED": set(), "FAILED": set(), "ERROR": set()}
    for outcome, name in re.findall(r"^(PASSED|FAILED|ERROR) \S*?(\w+\.py::\w+)", done.stdout, re.MULTILINE):
        found[outcome].add(name)
    found["SKIPPED"] = set(re.findall(r"(\w+\.py::\w+).* SKIPPED", done.stdout))
    return found, done.stdout + done.stderr


def test_the_suite_for_devices_passes_with_nothing_left_to_brian2(tmp_path):
    found, printed = outcomes(FOR_DEVICES, tmp_path)
    assert not found["FAILED"] | found["ERROR"], printed
    assert len(found["PASSED"] - found["SKIPPED"]) >= 190, printed


@pytest.mark.slow
def test_the_other_tests_pass_with_the_fall_back(tmp_path):
    found, printed = outcomes(THE_OTHERS, tmp_path)
    assert found["PASSED"], printed
    # One looks for files that Cython has generated, and one asserts that the device is Brian2's own.
    expected = {"test_codegen.py::test_clear_cache", "test_devices.py::test_set_reset_device_implicit"}
    assert found["FAILED"] | found["ERROR"] <= expected, printed
