"""`connect` on the engine makes the synapses that Brian2's own code makes."""

import numpy as np
import pytest
from brian2 import Network, NeuronGroup, Synapses, check_units, ms, seed

from gabalab import device
from gabalab.backends.live import session, wiring


@pytest.fixture
def wired(monkeypatch):
    """The synapses of one call of `connect` after an earlier one, and whether the engine made them."""

    def connect(many, ends, *arguments, **options):
        calls, wire = [], wiring.wire
        monkeypatch.setattr(wiring, "MANY", many)
        monkeypatch.setattr(session, "CHUNK_BYTES", 5000)
        monkeypatch.setattr(device, "wire", lambda *given: calls.append(wire(*given)))
        cells = NeuronGroup(150, "x : 1\nfar = x > 2 : boolean")
        cells.x = "(i * 7 % 31) / 10"
        synapses = Synapses(cells[ends[0]], cells[ends[1]], "w : 1", multisynaptic_index="k")
        synapses.connect(i=0, j=1)
        synapses.connect(
            *arguments, **options, namespace={"reach": 0.55, "same": check_units(x=1, result=1)(lambda x: x)}
        )
        Network(cells, synapses).run(0 * ms, namespace={})
        return np.array([getattr(synapses, name)[:] for name in ("i", "j", "k", "N_incoming", "N_outgoing")]), bool(
            calls
        )

    return connect


@pytest.mark.parametrize("ends", [(slice(None), slice(None)), (slice(20, 90), slice(35, 140))], ids=["whole", "parts"])
@pytest.mark.parametrize(
    "condition", ["abs(x_pre - x_post) < reach and i != j", "far_post and (i + j) % 3 == N_pre % 3"]
)
def test_a_condition_gives_brian2s_synapses(wired, ends, condition):
    (ours, on_engine), (theirs, in_numpy_too) = (wired(many, ends, condition) for many in (1, np.inf))
    assert (on_engine, in_numpy_too) == (True, False)
    np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize("p", [0.3, "0.6 * int(j % 2 == 0)"])
def test_a_chance_holds_and_follows_the_seed(wired, p):
    draws = []
    for number in (1, 1, 2):
        seed(number)
        synapses, on_engine = wired(1, (slice(None),) * 2, "i != j", p=p)
        assert on_engine
        assert synapses.shape[1] == pytest.approx(0.3 * 150 * 149, rel=0.04)
        draws.append(synapses.tolist())
    assert draws[0] == draws[1] != draws[2]


@pytest.mark.parametrize("options", [{"condition": "same(x_post) > 1"}, {"condition": "i < j", "n": 2}, {"j": "i"}])
def test_other_calls_are_left_to_brian2(wired, options):
    synapses, on_engine = wired(1, (slice(None),) * 2, **options)
    assert synapses.shape[1] > 100
    assert not on_engine
