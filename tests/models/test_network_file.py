import json
import pickle
import shutil
import zipfile
from dataclasses import replace

import numpy as np
import pytest
from brian2 import ms, mV

from gabalab.cli import main
from gabalab.errors import InputError
from gabalab.models import PING, PingNetwork, load_network, load_networks, register, save_network


@pytest.fixture
def rewrite(mini_file, tmp_path):
    """The miniature network's file, with some arrays or entries of its header changed."""

    def rewritten(arrays=(), **entries):
        with np.load(mini_file) as file:
            content = dict(file)
        header = json.loads(content["header"].item())
        header |= {name: entry(header[name]) if callable(entry) else entry for name, entry in entries.items()}
        content |= {"header": np.bytes_(json.dumps(header)), **dict(arrays)}
        np.savez(tmp_path / "changed.npz", **{name: array for name, array in content.items() if array is not None})
        return tmp_path / "changed.npz"

    return rewritten


@pytest.mark.parametrize("name", ["net.npz", "no suffix", "new folder/réseau.v2.NPZ"])
def test_a_network_comes_back_as_it_was_saved(mini_network, tmp_path, name):
    network = replace(
        mini_network.with_parameters({"tau_gaba": 12.5 * ms, "V_th": -52 * mV, "gain_ie": 0.5}),
        weights={name: w.astype(np.float16) for name, w in mini_network.weights.items()},
        dt=0.2 * ms,
        history={"seed": 3},
    )
    save_network(network, tmp_path / name)
    loaded = load_network(str(tmp_path / name))
    assert (loaded.fingerprint, loaded.history) == (network.fingerprint, {"seed": 3})
    assert loaded.fingerprint != mini_network.fingerprint


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.npz' is neither a file nor a shipped network"):
        load_network(tmp_path / "absent.npz")


def test_a_truncated_file_is_refused(mini_file, tmp_path):
    content = mini_file.read_bytes()
    for length in (0, 3, len(content) // 2, len(content) - 1):
        (tmp_path / "cut.npz").write_bytes(content[:length])
        with pytest.raises(InputError, match=r"cut\.npz is truncated"):
            load_network(tmp_path / "cut.npz")


def test_a_damaged_byte_is_refused_or_changes_nothing(tmp_path):
    network, path = PingNetwork.random(0, inputs=2, exc=2, inh=2, classes=2), tmp_path / "net.npz"
    save_network(network, path)
    content, refused = path.read_bytes(), 0
    for place in range(0, len(content), 5):
        path.write_bytes(content[:place] + bytes([content[place] ^ 0x21]) + content[place + 1 :])
        try:
            assert load_network(path).fingerprint == network.fingerprint
        except InputError:
            refused += 1
    assert refused > len(content) / 10


def test_pickles_are_never_loaded(rewrite, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return (tmp_path / "unpickled").mkdir, ()

    (tmp_path / "net.pkl").write_bytes(pickle.dumps(MakesFolder()))
    for path in (tmp_path / "net.pkl", rewrite({"w_in": np.array([MakesFolder()])})):
        with pytest.raises(InputError, match="not a gabalab network file"):
            load_network(path)
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": 2}, "has format 2, and this gabalab reads format 1"),
        ({"model": "pong"}, "Unknown model 'pong'.*`import` the module"),
        ({"equations_hash": "0"}, "other equations"),
        ({"dt": "0.1 mV"}, "dt must be a number and one of the units ms"),
        ({"history": 3}, "damaged"),
        ({"parameters": lambda old: old | {"tau_gaba": "2*3*ms"}}, "tau_gaba must be a number and"),
        ({"parameters": lambda old: old | {"tau_gaba": 6}}, "tau_gaba must be a number and"),
        ({"parameters": lambda old: old | {"tau_gaba": "-6 ms"}}, "tau_gaba must be positive"),
        ({"parameters": lambda old: old | {"tau_nmda": "6 ms"}}, "Unknown parameter 'tau_nmda'"),
        ({"parameters": {"tau_gaba": "6 ms"}}, "no value for E_L"),
        ({"arrays": {"header": None}}, "not a gabalab network file"),
        ({"arrays": {"w_out": None}}, "w_out"),
        ({"arrays": {"w_out": np.ones((63, 4))}}, r"w_out has shape \(63, 4\)"),
        ({"arrays": {"w_out": np.full((64, 4), np.nan)}}, "w_out must be finite"),
        ({"arrays": {"w_out": np.full((64, 4), -1.0)}}, "w_out must be non-negative"),
        ({"arrays": {"w_out": np.full((64, 4), 1j)}}, "w_out must be real"),
        ({"arrays": {"w_out": np.ones((64, 4), "m8[s]")}}, "w_out must be real"),
    ],
)
def test_a_mismatched_file_is_named_with_its_fault(rewrite, changes, cause):
    with pytest.raises(InputError, match=rf"changed\.npz.*{cause}"):
        load_network(rewrite(**changes))


def test_a_file_that_unpacks_past_the_limit_is_refused(mini_file, tmp_path):
    with zipfile.ZipFile(shutil.copy(mini_file, tmp_path / "huge.npz"), "a") as archive:
        archive.writestr("more.npy", b"")
        archive.getinfo("more.npy").file_size = 2**40
    with pytest.raises(InputError, match="unpacks to more than"):
        load_network(tmp_path / "huge.npz")


@pytest.mark.parametrize("names", [["a", "b"], ["a", "a", "b"], ["a", "a", "a.1", "b"]])
def test_networks_get_distinct_names(mini_network, names):
    loaded = [network.name for network in load_networks([replace(mini_network, name=name) for name in names])]
    assert len(set(loaded)) == len(names)
    assert loaded[-1] == "b"


def edit_model(**values):
    """As if a user's module were imported with these values in it."""
    return register(replace(PING, name="edited", parameters={**PING.parameters, **values}))


@pytest.mark.parametrize("own", [{}, {"tau_ampa": 4 * ms}], ids=["inherited", "set for the network"])
def test_an_edit_of_the_model_is_refused_with_both_values_until_one_is_chosen(mini_network, tmp_path, own):
    network, path = mini_network.with_model(edit_model()).with_parameters(own), tmp_path / "net.npz"
    save_network(network, path)
    assert load_network(path).fingerprint == network.fingerprint
    edit_model(tau_ampa=3 * ms)
    with pytest.raises(InputError, match=f"tau_ampa is {4 if own else 2} ms in the file and 3 ms in the model"):
        load_network(path)
    for value in (2, 3):
        assert main(["modify", str(path), "--set", f"tau_ampa={value}ms", "--out", str(tmp_path / f"{value}.npz")]) == 0
        assert load_network(tmp_path / f"{value}.npz").parameters["tau_ampa"] == value * ms


def test_an_edit_to_the_value_that_a_file_has_is_no_conflict(mini_network, tmp_path):
    save_network(mini_network.with_model(edit_model()).with_parameters({"tau_ampa": 3 * ms}), tmp_path / "net.npz")
    edit_model(tau_ampa=3 * ms)
    assert load_network(tmp_path / "net.npz").parameters["tau_ampa"] == 3 * ms


def test_a_file_from_the_first_release_names_both_values(mini_network, tmp_path):
    save_network(mini_network.with_model(edit_model()), tmp_path / "net.npz")
    arrays = dict(np.load(tmp_path / "net.npz"))
    header = {name: entry for name, entry in json.loads(arrays["header"].item()).items() if name != "model_parameters"}
    np.savez(tmp_path / "old.npz", **arrays | {"header": np.bytes_(json.dumps(header))})
    edit_model(tau_ampa=3 * ms)
    with pytest.warns(UserWarning, match="tau_ampa is 2 ms in the file and 3 ms in the model"):
        assert load_network(tmp_path / "old.npz").parameters["tau_ampa"] == 2 * ms
