import subprocess
import sys
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pytest
from brian2 import Hz, ms, nA, nS
from miniature import draw_images
from numpy.testing import assert_allclose, assert_array_equal

from gabalab.cli import main
from gabalab.errors import InputError
from gabalab.models import LOOP_OFF, PING, Cell, load_network
from gabalab.models.training import Recipe, loop, train
from gabalab.models.training.checkpoint import Checkpoint
from gabalab.models.training.choices import chosen_images
from gabalab.models.training.refit import refitted
from gabalab.models.training.start import first_network
from gabalab.protocols import evaluate

SMALL = Recipe("small", exc=64, inh=64, duration=100 * ms, epochs=3, batch=8)
BRIEF = replace(SMALL, epochs=2)
FEW = draw_images(36, seed=1)  # five batches an epoch, the last of one image

ADAPTING = replace(
    PING,
    name="adapting-in-training",
    exc=Cell(
        PING.exc.equations.replace(") / C", " - w) / C") + "dw/dt = (a*(v - E_L) - w) / tau_w : amp",
        reset="v = V_reset; w += b",
    ),
    parameters={**PING.parameters, "tau_w": 80 * ms, "a": 4 * nS, "b": 1 * nA},
)


def measured(network):
    return evaluate(network, images=draw_images(100, seed=2), jobs=1).sel(statistic="estimate")


@pytest.fixture(scope="module")
def whole_run():
    return train(BRIEF, images=FEW, seed=0, jobs=1)


def interrupt(monkeypatch, updates, out):
    """Train with a checkpoint after every update, and press Ctrl-C after so many."""
    save = Checkpoint.save

    def save_then_stop(state, path):
        save(state, path)
        if state.updates == updates:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(loop, "CHECKPOINT_SECONDS", -1)
        patch.setattr(Checkpoint, "save", save_then_stop)
        with pytest.raises(KeyboardInterrupt):
            train(BRIEF, images=FEW, seed=0, jobs=1, out=out)


@pytest.mark.parametrize("model", [PING, ADAPTING], ids=lambda model: model.name)
def test_training_learns_with_the_input_and_output_weights_alone(model, tmp_path):
    recipe, images = replace(SMALL, model=model), draw_images(192, seed=1)
    first = first_network(recipe, images[:176], 0, classes=4)
    train(recipe, images=images, seed=0, jobs=1, out=tmp_path / "net.npz")
    network = load_network(tmp_path / "net.npz")
    after = measured(network)
    assert measured(first).accuracy < 0.5
    assert after.accuracy > 0.85
    for name, weights in network.weights.items():
        assert weights.min() >= 0
        assert np.array_equal(weights, first.weights[name]) == (name in ("w_ei", "w_ie"))
    if model is ADAPTING:
        assert measured(network.with_parameters({"b": 0 * nA})).e_rate > after.e_rate


def test_training_goes_on_from_a_start_and_keeps_its_model(whole_run, tmp_path):
    start = whole_run.with_model(ADAPTING).with_parameters({"b": 2 * nA})
    gentle = replace(BRIEF, epochs=1, step_in=1e-6, step_out=1e-6)
    run = partial(train, images=FEW, seed=1, jobs=1, out=tmp_path / "on.npz")
    network = run(gentle, start=start)
    assert (network.model, network.parameters["b"], network.name) == (ADAPTING, 2 * nA, "on")
    for name, weights in network.weights.items():
        assert_allclose(weights, start.weights[name], atol=2e-3)
    assert network.history["start"]["weights_hash"] == whole_run.weights_hash
    with pytest.raises(InputError, match="this run did not make it"):
        run(gentle, start=start.with_parameters({"b": 3 * nA}))
    with pytest.raises(InputError, match="with_model"):
        run(replace(gentle, model=ADAPTING), start=whole_run, out=None)


def test_the_command_trains_on_from_a_file_under_the_parameters_that_it_sets(mini_file, mini_data, tmp_path, capsys):
    command = ["train", "--start", mini_file, "--data", mini_data, "--out", tmp_path / "on.npz"]
    command = [*map(str, command), "--images", "12", "--epochs", "1", "--jobs", "1", "--set", "tau_gaba=9ms"]
    assert main([*command, "--exc", "8"]) == 1
    assert main(command) == 0
    network = load_network(tmp_path / "on.npz")
    assert (network.parameters["tau_gaba"], network.sizes) == (9 * ms, load_network(mini_file).sizes)
    assert "at the start" in capsys.readouterr().out


def test_training_further_keeps_a_slower_rhythm_unless_given_a_pace(mini_network):
    start, paced = (
        mini_network.with_parameters({"tau_gaba": 14 * ms}),
        replace(BRIEF, epochs=1, pacing=1e-3, step_in=0.02),
    )
    run = partial(train, start=start, images=draw_images(360, seed=1), jobs=1)
    before = measured(start).i_rate.item()
    assert measured(run(paced)).i_rate == pytest.approx(before, rel=0.2)
    assert measured(run(replace(paced, pace=3 * before * Hz))).i_rate > 1.4 * before


@pytest.mark.parametrize("classes", [[0, 1, 2], [0, 2]])
def test_refitted_weights_read_the_counts_and_keep_the_mean_drive(classes):
    rng = np.random.default_rng(0)
    labels, before = rng.choice(classes, 200), rng.random((6, 3))
    counts = rng.poisson(3 + 12 * (np.arange(6) // 2 == labels[:, None])).astype(np.float32)
    after = refitted(before, counts, labels, penalty=10)
    assert_array_equal((counts @ after).argmax(axis=1), labels)
    assert after.min() == 0
    assert (counts @ after).mean() == pytest.approx((counts @ before).mean())


def test_shifted_images_are_moved_by_at_most_a_pixel(monkeypatch):
    pixels, shown, encode = np.zeros((36, 8, 8), np.uint8), [], loop.encode
    pixels[:, 4, 4] = 255
    monkeypatch.setattr(
        loop, "encode", lambda images, *rest, **named: shown.append(images) or encode(images, *rest, **named)
    )
    train(replace(BRIEF, shifted=1), images=replace(FEW, pixels=pixels), jobs=1)
    assert {(row, column) for _, row, column in np.argwhere(np.concatenate(shown))} == set(product((3, 4, 5), repeat=2))


ONE_BACKWARD_PASS = """
import numpy as np
from gabalab.models.training.backward import backward
from gabalab.storage import digest

rng, one, none = np.random.default_rng(0), np.ones(1, np.float32), np.zeros(0, np.int32)
traces, wanted = (rng.random((1, 50, 1024), np.float32),), rng.standard_normal((1, 1024), np.float32)
cell, counts = (np.array([[0, 0, -1]]), one / 2, one, one, one), np.ones((1, 50), np.int32)
gradient = np.zeros((1, 1024), np.float32)
backward(traces, cell, 1, (0 * counts, none), (counts, 0 * counts[0]), wanted, 0 * one, 1.0, gradient)
assert gradient.any()
print(digest(gradient))
"""


def test_a_run_that_compiles_and_one_that_loads_give_the_same_gradient(empty_cache):
    compiling, loading = (subprocess.check_output([sys.executable, "-c", ONE_BACKWARD_PASS]) for _ in range(2))
    assert compiling == loading


def test_a_refit_teaches_a_readout_that_training_left_alone():
    idle = replace(BRIEF, epochs=1, step_out=1e-9, refit=1)
    network = train(idle, images=draw_images(240, seed=1), jobs=1)
    assert network.history["validation_accuracy"] > network.history["validation_by_epoch"][0]
    assert measured(network).accuracy > 0.9


def test_a_network_without_its_loop_cannot_be_paced_by_its_i_cells(mini_network):
    with pytest.raises(InputError, match="Use loop-off"):
        train(BRIEF, start=mini_network.with_parameters(LOOP_OFF), images=FEW)


def test_a_modified_network_is_not_taken_for_a_finished_run(tmp_path):
    out = tmp_path / "mine.npz"
    train(BRIEF, images=FEW, jobs=1, out=out)
    assert main(["modify", str(out), "--set", "tau_gaba=30ms", "--out", str(out), "--overwrite"]) == 0
    with pytest.raises(InputError, match="this run did not make it"):
        train(BRIEF, images=FEW, jobs=1, out=out)


def test_a_part_of_the_images_is_validated_on_the_end_of_the_file(mini_data):
    training, validation = chosen_images(24, mini_data).split()
    assert_array_equal(training.indices, range(22))
    assert_array_equal(validation.indices, [94, 95])


def test_the_best_epoch_is_chosen_on_held_out_images(whole_run):
    history = whole_run.history
    assert (history["training_images"], history["validation_images"]) == (33, 3)
    assert len(history["validation_by_epoch"]) == 2
    assert history["validation_accuracy"] == max(history["validation_by_epoch"])


def test_the_network_depends_on_the_seed_and_not_on_the_jobs(whole_run):
    assert train(BRIEF, images=FEW, seed=0, jobs=3).fingerprint == whole_run.fingerprint
    assert train(BRIEF, images=FEW, seed=1, jobs=1).fingerprint != whole_run.fingerprint


@pytest.mark.parametrize("updates", [2, 5, 7, 10])
def test_an_interrupted_run_resumes_to_the_same_network(whole_run, tmp_path, monkeypatch, updates):
    out, saves = tmp_path / "net.npz", []
    interrupt(monkeypatch, updates, out)
    assert not out.exists()
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", -1)
    monkeypatch.setattr(Checkpoint, "save", lambda state, path: saves.append(state.updates))
    train(BRIEF, images=FEW, seed=0, jobs=2, out=out)
    assert saves == list(range(updates + 1, 11))
    resumed = load_network(out)
    assert resumed.history == whole_run.history
    for name, weights in whole_run.weights.items():
        assert_array_equal(resumed.weights[name], weights)
    assert not list(tmp_path.glob("*.checkpoint"))


def test_another_runs_network_is_replaced_only_on_request(whole_run, tmp_path):
    out = tmp_path / "net.npz"
    first = train(BRIEF, images=FEW, seed=1, jobs=1, out=out)
    written = out.stat().st_mtime_ns
    assert train(BRIEF, images=FEW, seed=1, jobs=1, out=out).fingerprint == first.fingerprint
    with pytest.raises(InputError, match="overwrite=True"):
        train(BRIEF, images=FEW, seed=0, jobs=1, out=out)
    assert out.stat().st_mtime_ns == written
    train(BRIEF, images=FEW, seed=0, jobs=1, out=out, overwrite=True)
    assert load_network(out).fingerprint == whole_run.fingerprint


def test_a_foreign_or_damaged_checkpoint_is_not_resumed(tmp_path, monkeypatch):
    out, checkpoint = tmp_path / "net.npz", tmp_path / "net.npz.checkpoint"
    interrupt(monkeypatch, 1, out)
    content = checkpoint.read_bytes()
    with pytest.raises(InputError, match="other settings"):
        train(BRIEF, images=FEW, seed=1, jobs=1, out=out)
    assert checkpoint.read_bytes() == content
    checkpoint.write_bytes(content[:1000])
    with pytest.raises(InputError, match="damaged"):
        train(BRIEF, images=FEW, seed=0, jobs=1, out=out)
