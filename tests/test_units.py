import numpy as np
import pytest
import quantities as pq
from brian2 import Hz, kHz, ms, mV, ohm, second, uS
from hypothesis import given
from hypothesis import strategies as st

from gabalab.errors import InputError
from gabalab.units import UNITS, checked, parse, steps_in, text, whole


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("6 ms", 6 * ms),
        (" 6ms\n", 6 * ms),
        ("6\N{NO-BREAK SPACE}ms", 6 * ms),
        ("6e-3 s", 6 * ms),
        ("6000 us", 6 * ms),
        ("0.05 \N{MICRO SIGN}S", 0.05 * uS),
        ("\N{MINUS SIGN}65 mV", -65 * mV),
        ("25 hz", 25 * Hz),
        ("2 kHz", 2 * kHz),
        ("0.5", 0.5),
    ],
)
def test_a_quantity_is_read_as_typed(written, value):
    assert float(parse("x", written, value) / value) == pytest.approx(1)


@pytest.mark.parametrize("written", ["6", "6 mV", "6 mS", "6 uS", "6 min", "ms", "", "2*3 ms", "6*ms", "6,5 ms", 6])
def test_anything_but_a_number_and_a_listed_unit_is_refused(written):
    with pytest.raises(InputError, match="decay must be a number and one of the units ms, s, us, not"):
        parse("decay", written, ms)


@given(st.floats(-1e9, 1e9), st.sampled_from([*UNITS.values(), 1.0, ohm]))
def test_text_is_read_back(number, unit):
    assert float(parse("x", text(number * unit), unit) / unit) == pytest.approx(number, rel=1e-11)


@pytest.mark.parametrize(
    ("value", "sign", "cause"),
    [
        (6, "any", "units like ms, not a number with no unit"),
        (6 * mV, "any", "units like ms, not one in mV"),
        ("6 ms", "any", "units like ms, not '6 ms'"),
        ([6 * ms, 6 * mV], "any", "units like ms"),
        (6 * pq.ms, "any", "Brian2's units and not Neo's"),
        ([1, np.nan] * ms, "any", "finite, not nan"),
        (-np.inf * ms, "any", "finite, not -inf"),
        ([1, -2] * ms, "non-negative", "non-negative, not -2 ms"),
        (0 * ms, "positive", "positive, not 0 ms"),
    ],
)
def test_a_bad_quantity_is_named_with_what_is_allowed(value, sign, cause):
    with pytest.raises(InputError, match=f"decay must be .*{cause}"):
        checked("decay", value, ms, sign)


@given(st.integers(1, 10**7), st.sampled_from([0.01, 0.05, 0.1, 0.25]))
def test_a_duration_on_the_grid_has_its_exact_steps(steps, dt):
    assert steps_in("duration", round(steps * dt, 2) * ms, dt * ms) == steps


@pytest.mark.parametrize(
    ("duration", "cause"),
    [(0.25 * ms, "whole number"), (1e-9 * ms, "whole number"), ([1, 2] * ms, "one value"), (1e305 * second, "most")],
)
def test_a_duration_is_never_rounded(duration, cause):
    with pytest.raises(InputError, match=cause):
        steps_in("duration", duration, 0.1 * ms)


def test_whole_numbers_are_held_to_their_range():
    assert [whole("n", n, 1, 3) for n in (1, np.int8(3))] == [1, 3]
    for value in (0, 4, 2.0, "2", None):
        with pytest.raises(InputError, match="n must be a whole number from 1 to 3"):
            whole("n", value, 1, 3)
