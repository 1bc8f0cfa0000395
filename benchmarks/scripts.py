"""A folder of plain Brian2 scripts, such as Brian2's `examples`, on the device and on Brian2's own targets.

    python benchmarks/scripts.py agreement FOLDER    the start of each script's run, against the NumPy target
    python benchmarks/scripts.py speed FOLDER        each whole script, against the fastest of Brian2's three targets
    python benchmarks/scripts.py loop                1,000 short runs with a change between them, against Cython

Each script runs in a copy of its folder, in a process of its own, with the same device whichever it asks for.
"""

import argparse
import json
import os
import runpy
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean

import numpy as np

TARGETS = ("cpp_standalone", "cython", "numpy")
STEPS = 2000  # of a script's first run that are compared
LONG = 5  # seconds of simulation in the fastest of Brian2's targets
BRIEF = 0.25  # seconds of simulation on the device, below which a script is not taken for a long one

LOOP = """
from brian2 import *
tau = 10 * ms
cells = NeuronGroup(100, "dv/dt = (drive - v) / tau : 1\\ndrive : 1", threshold="v > 1", reset="v = 0", method="exact")
synapses = Synapses(cells, cells, on_pre="v -= 0.01", delay=1 * ms)
synapses.connect(p=0.1)
spikes = SpikeMonitor(cells)
for k in range(1000):
    cells.drive = 1 + k / 500
    run(10 * ms)
"""


def child(mode, target, script, report):
    """Run the script here, and write what was seen to the file `report`."""
    import brian2

    from gabalab.backends.brian import redirect_devices

    if target == "gabalab":
        import gabalab.device
    else:
        brian2.prefs.codegen.target = target if target != "cpp_standalone" else "auto"
        brian2.prefs.codegen.runtime.cython.cache_dir = str(Path("../cython").resolve())
    if mode == "agreement":
        redirect_devices(brian2.all_devices["gabalab" if target == "gabalab" else "runtime"])
    elif target != "gabalab":
        options = {"directory": "../standalone"} if target == "cpp_standalone" else {}
        redirect_devices(brian2.all_devices[target if options else "runtime"], **options)
    seen, run = {"simulated": 0.0, "in_python": [], "runs": 0}, brian2.Network.run

    def watched(network, duration, *arguments, level=0, **options):
        if mode == "agreement":
            duration = min(duration, STEPS * min(item.clock.dt for item in network.objects))
        objects = network.sorted_objects
        run(network, duration, *arguments, level=level + 1, **options)
        seen["simulated"] += getattr(brian2.get_device(), "_last_run_time", None) or 0
        seen["runs"] += 1
        if target == "gabalab" and (compiled := gabalab.device._compiled.get(objects[0])):
            seen["noisy"] = compiled.session.circuit.random
            seen["in_python"] = sorted({*seen["in_python"], *filter(None, compiled.session.circuit.in_python.values())})
        elif target == "gabalab":
            seen["in_python"] = ["all"]
        if mode == "agreement" and duration > 0 * brian2.second:
            owners = [item for item in objects if hasattr(item, "variables") and "queue" not in vars(item)]
            states = {f"{k}.{name}": v for k, item in enumerate(owners) for name, v in own_arrays(item)}
            np.savez(report + ".npz", **states)
            Path(report).write_text(json.dumps(seen))
            os.killpg(0, signal.SIGKILL)  # with any pool that this process belongs to

    brian2.Network.run = watched
    np.random.seed(0)  # noqa: NPY002
    if mode == "speed" and target == "gabalab":
        from gabalab.cli.script import script as run_on_device

        run_on_device(Path(script))
    else:
        sys.argv[:], sys.path[0] = [script], str(Path.cwd())
        runpy.run_path(script, run_name="__main__")
    seen["simulated"] = seen["simulated"] or getattr(brian2.get_device(), "_last_run_time", None) or 0
    Path(report).write_text(json.dumps(seen))


def own_arrays(item):
    from brian2.core.variables import ArrayVariable

    for name, variable in item.variables.items():
        if isinstance(variable, ArrayVariable) and variable.owner.name == item.name and not name.startswith("_"):
            yield name, variable.get_value()


def attempt(mode, target, script, scratch, limit):
    """What the child saw, with its `seconds`; or its `failure`."""
    folder, report = scratch / "script", scratch / f"{target}.json"
    shutil.copytree(script.parent, folder, dirs_exist_ok=True)
    report.unlink(missing_ok=True)
    command = [sys.executable, Path(__file__).resolve(), "child", mode, target, script.name, report]
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    began = time.perf_counter()
    with subprocess.Popen(
        command, cwd=folder, env=os.environ | {"MPLBACKEND": "agg"}, start_new_session=True, **pipes
    ) as process:
        try:
            errors = process.communicate(timeout=limit)[1].decode()
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            return {"failure": f"over {limit:.0f} s", "timed_out": True}
    if not report.exists():
        return {"failure": next((line for line in errors.splitlines()[::-1] if "Error" in line), errors[-200:])[:160]}
    return json.loads(report.read_text()) | {"seconds": time.perf_counter() - began}


def agreement(script, scratch, limit):
    ours = attempt("agreement", "gabalab", script, scratch, limit)
    if ours.get("runs") == 0:
        return "runs nothing in its own process"
    if ours.get("noisy"):
        return f"has noise; in Brian2's code: {ours['in_python'] or 'nothing'}"
    theirs = attempt("agreement", "numpy", script, scratch, limit)
    if "failure" in theirs or "failure" in ours:
        return f"FAILS on the device: {ours.get('failure')}; in NumPy: {theirs.get('failure')}"
    one, other = (np.load(scratch / f"{target}.json.npz") for target in ("gabalab", "numpy"))
    worst, where = 0.0, ""
    for name in other:
        a, b = one[name].astype(float), other[name].astype(float)
        error = np.inf if a.shape != b.shape else np.nanmax(abs(a - b), initial=0) / (np.nanmax(abs(b), initial=0) or 1)
        worst, where = max((worst, where), (error, name))
    return f"differs by {worst:.0e} of a variable's size {where}; in Brian2's code: {ours['in_python'] or 'nothing'}"


def speed(script, scratch, limit):
    """A target is stopped once it has lost. A warm run follows a first run that finished."""
    ours = attempt("speed", "gabalab", script, scratch, limit / 2)
    if "failure" in ours:
        return {"failure": ours["failure"]}
    row, first = {"ours": ours["seconds"], "in_python": ours["in_python"]}, {}
    brief = ours["simulated"] < BRIEF
    for target in TARGETS[::-1] if brief else TARGETS:
        # Of a brief script we only ask whether a target beats us. None that compiles does so within seconds.
        if brief and target != "numpy" and ours["seconds"] < LONG:
            break
        best = min([ours["seconds"] if brief else limit, *(run["seconds"] for run in first.values())])
        if "seconds" in (run := attempt("speed", target, script, scratch, best)):
            first[target] = run
        if target == "cpp_standalone" and (run.get("timed_out") or run.get("simulated", 0) > LONG):
            break  # the others run the same loops from Python
    if not first:
        return row if brief else row | {"over": limit}
    target = min(first, key=lambda name: first[name]["seconds"])
    row |= {
        "target": target,
        "first": first[target]["seconds"],
        "simulated": min(r["simulated"] for r in first.values()),
    }
    if row["simulated"] > LONG:
        again = (attempt("speed", name, script, scratch, row["first"]) for name in first.keys() - {"numpy"})
        row["warm"] = min([row["first"], *(run.get("seconds", limit) for run in again)])
    return row


def summarise(rows):
    if long := [row for row in rows if "warm" in row]:
        first, warm = (geometric_mean(row[kind] / row["ours"] for row in long) for kind in ("first", "warm"))
        print(f"{len(long)} long scripts: {first:.1f}x on a first run, {warm:.1f}x with Brian2's caches warm")
    lost = [row["ours"] - row["first"] for row in rows if row.get("first", np.inf) < row.get("ours", 0)]
    timed = sum("ours" in row for row in rows)
    print(f"of {timed} scripts, {len(lost)} are slower, by at most {max(lost, default=0):.2f} s")


def loop(scratch):
    (script := scratch / "source" / "loop.py").parent.mkdir()
    script.write_text(LOOP)
    (warming := script.with_name("warming.py")).write_text(LOOP.replace("range(1000)", "range(1)"))
    attempt("speed", "cython", warming, scratch, 600)
    ours, theirs = (attempt("speed", target, script, scratch, 600)["seconds"] for target in ("gabalab", "cython"))
    print(f"whole script: {ours:.1f} s on the device, {theirs:.1f} s in Cython with a warm cache: {theirs / ours:.0f}x")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("mode", choices=["agreement", "speed", "loop"])
    parser.add_argument("paths", nargs="*", type=Path, help="folders or scripts")
    parser.add_argument("--limit", type=float, default=600, help="seconds for one run of one script")
    options, rows = parser.parse_intermixed_args(), []
    if options.mode == "loop":
        with tempfile.TemporaryDirectory() as scratch:
            return loop(Path(scratch))
    for script in (
        each for path in options.paths for each in (sorted(path.rglob("*.py")) if path.is_dir() else [path])
    ):
        with tempfile.TemporaryDirectory() as scratch:
            rows.append({"agreement": agreement, "speed": speed}[options.mode](script, Path(scratch), options.limit))
        shown = (
            {k: round(v, 2) if isinstance(v, float) else v for k, v in rows[-1].items()}
            if options.mode == "speed"
            else rows[-1]
        )
        print(f"{script.parent.name}/{script.name}: {shown}", flush=True)
    return summarise(rows) if options.mode == "speed" else None


if __name__ == "__main__":
    child(*sys.argv[2:]) if sys.argv[1:2] == ["child"] else main()
