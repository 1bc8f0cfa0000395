"""The backend 'brian2cuda', as far as it can be tested with no GPU. test_contract.py has the rest."""

import ctypes
import os
import shutil
import sys
from importlib import metadata
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
from brian2 import prefs

from gabalab.backends import Recording, Trace, nvidia, prepare
from gabalab.backends.reading import read_circuit
from gabalab.backends.settings import plain_brian2
from gabalab.backends.standalone import cuda
from gabalab.backends.standalone.blueprint import draft
from gabalab.backends.standalone.build import build, generate
from gabalab.errors import SetupError
from gabalab.models import PingNetwork

RECORDING = Recording(("exc", "inh", "out"), {"readout": Trace("out", "v", every=100, summed=True)})
FLOAT64 = np.dtype("float64")

needs_extra = pytest.mark.skipif(not find_spec("brian2cuda"), reason="needs gabalab[brian2cuda]")
needs_nvcc = pytest.mark.skipif(not shutil.which("nvcc"), reason="needs the CUDA toolkit")


@pytest.fixture(scope="module")
def circuit():
    with plain_brian2():
        return read_circuit(PingNetwork.random(0, inputs=20, exc=48, inh=12).to_brian2(), RECORDING, {})


@needs_extra
@needs_nvcc
def test_project_is_generated_with_replicas(circuit, tmp_path):
    before = dict(prefs)
    generate(draft(circuit, np.dtype("float32"), 8), cuda.cuda_toolchain((9, 0)), tmp_path)
    assert dict(prefs) == before
    makefile, main = (tmp_path / "makefile").read_text(), (tmp_path / "main.cu").read_text()
    assert "-arch=sm_90" in makefile
    assert "-std=c++17" in makefile
    assert f"_v, {8 * 48});" in main
    assert "dev_dynamic_array_synapses0_w" in main
    assert main.index("rounds::serve") < main.index("_before_run_synapses0") < main.rindex("rounds::serve")
    pathways = [path.read_text() for path in tmp_path.glob("code_objects/synapses*_codeobject.cu")]
    assert len(pathways) == 4
    assert all(".queue->" in source for source in pathways)  # Brian2CUDA's float32 pass can mangle names
    assert not list((tmp_path / "static_arrays").iterdir())  # only the program is kept, so it must need none


@pytest.mark.slow
@needs_extra
@needs_nvcc
def test_project_compiles_and_links(circuit, tmp_path, monkeypatch):
    monkeypatch.setenv("GABALAB_CACHE", str(tmp_path / "a cache"))
    program = build(draft(circuit, FLOAT64, 8), cuda.cuda_toolchain((9, 0)))
    assert b"sm_90" in program.read_bytes()


def test_replicas_fit_the_memory(circuit):
    assert cuda.replicas_within(10**12, circuit, FLOAT64) == cuda.MOST_REPLICAS
    assert cuda.replicas_within(10**7, circuit, FLOAT64) == 64  # 2,592 synapses of 24 bytes, and the cells
    assert cuda.replicas_within(10**5, circuit, FLOAT64) == 1
    with pytest.raises(SetupError, match="are free for the GPU"):
        cuda.replicas_within(10**4, circuit, FLOAT64)


def test_old_python_is_named(circuit, monkeypatch):
    monkeypatch.setattr(cuda, "sys", SimpleNamespace(version_info=(3, 11, 9)))
    with pytest.raises(SetupError, match=r"needs Python 3\.12"):
        prepare(circuit.network, RECORDING, "brian2cuda")


@pytest.mark.skipif(sys.version_info < (3, 12), reason="the extra needs Python 3.12")
def test_missing_extra_is_named(circuit, monkeypatch):
    version = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: version(name.replace("brian2cuda", "not-installed")))
    with pytest.raises(SetupError, match=r"pip install '\.\[brian2cuda\]'"):
        prepare(circuit.network, RECORDING, "brian2cuda")


@needs_extra
def test_missing_toolkit_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", os.devnull)
    monkeypatch.setenv("CUDA_PATH", str(tmp_path))
    with pytest.raises(SetupError, match="needs nvcc"):
        cuda.cuda_toolchain((9, 0))


@needs_extra
def test_missing_driver_is_named_and_nothing_runs_on_the_cpu(circuit, monkeypatch):
    monkeypatch.setattr(nvidia, "DRIVER", "libno-such-driver.so")
    with pytest.raises(SetupError, match="No NVIDIA driver"):
        prepare(circuit.network, RECORDING, "brian2cuda")


@pytest.mark.parametrize(("status", "message"), [(100, "sees no GPU"), (803, r"cuInit \(error 803\)")])
def test_driver_without_a_working_gpu_is_named(monkeypatch, status, message):
    monkeypatch.setattr(ctypes, "CDLL", lambda name: SimpleNamespace(cuInit=lambda flags: status))
    with pytest.raises(SetupError, match=message):
        nvidia.find_gpu()


@pytest.mark.gpu
def test_gpu_is_described():
    try:
        gpu = nvidia.find_gpu()
    except SetupError as error:
        pytest.skip(str(error))
    assert gpu.name
    assert gpu.compute_capability >= (5, 0)
    assert gpu.free_bytes > 10**8
