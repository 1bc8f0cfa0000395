import numpy as np
import pytest

from gabalab import compiled as module
from gabalab.compiled import compiled


def total(values):
    return values.sum()


def call(values):
    """The result in a new dispatcher, as in a new run, and whether it came from the cache."""
    function = compiled(total)
    return function(values), bool(function.stats.cache_hits)


def test_each_signature_is_compiled_once(empty_cache):
    whole, halves = np.arange(4), np.arange(4) / 2
    assert [call(values) for values in (whole, halves, halves, whole)] == [(6, False), (3, False), (3, True), (6, True)]


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:-9], lambda b: b[:999] + bytes([b[999] ^ 1]) + b[1000:]]
)
def test_a_damaged_cache_mends_itself(empty_cache, damage):
    call(np.arange(4))
    (path,) = (empty_cache / "compiled").iterdir()
    path.write_bytes(damage(path.read_bytes()))
    assert [call(np.arange(4)) for _ in range(2)] == [(6, False), (6, True)]


def test_a_cache_that_cannot_be_written_only_costs_time(empty_cache):
    empty_cache.write_text("a file, where the folder would be")
    assert call(np.arange(4)) == (6, False)


def test_numba_has_the_private_names_that_the_cache_needs():
    assert module.moved_names() == []


def test_a_name_that_has_moved_only_costs_time(empty_cache, monkeypatch):
    monkeypatch.setattr(module, "PRIVATE", ("numba.core.gone:name",))
    assert [call(np.arange(4)) for _ in range(2)] == [(6, False), (6, False)]
