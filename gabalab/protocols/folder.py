"""The files that stand beside a `results.nc`."""

import json
from contextlib import suppress
from pathlib import Path

__all__ = ["REPORT_FILES", "clear_report"]

REPORT_FILES = ("summary.json", "report.html", "results.csv", "figure-*")


def clear_report(folder: Path) -> None:
    """Remove what was drawn from the results in `folder`. Their summary names it, so goes last. Other files stay."""
    drawn = ["report.html"]
    with suppress(OSError, ValueError, KeyError, TypeError):
        summary = json.loads((folder / "summary.json").read_bytes())
        figures = (path for path in folder.glob("figure-*") if path.suffix in (".png", ".pdf"))
        drawn += [path.name for path in figures if path.stem in summary["figures"]]
        drawn += ["results.csv"] if summary["protocol"] == "sweep" else []
    for name in (*drawn, "summary.json"):
        (folder / name).unlink(missing_ok=True)
