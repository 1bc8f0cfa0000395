"""The protocols on RCE prototype neurons."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from gabalab.cli.options import Many, Output, given

__all__ = ["COLUMNS", "PROTOCOLS", "Columns"]


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Columns:
    """How a table is read.

    Parameters
    ----------
    label
        A table's column of labels. Default: label, class or target; else the one column of text, if beyond doubt.
    ignore
        A table's columns that are not features, such as an id.
    decimal
        A table's decimal mark, . or , where its numbers leave a doubt.
    drop_conflicts
        Drop the rows of a table that occur with several labels.
    """

    label: str | None = None
    ignore: Many = None
    decimal: str | None = None
    drop_conflicts: bool = False

    def keywords(self) -> dict[str, Any]:
        return given(**vars(self))


COLUMNS = Columns()


@Parameter(name="*")
@dataclass(frozen=True, kw_only=True)
class Learning:
    """What is learnt.

    Parameters
    ----------
    problem
        ring, sinusoid, mnist, mnist-pca, or CSV tables. Default: the first two, and mnist if there is a data folder.
    patterns
        The most training patterns of each problem. Default: 10,000 images; 70% of a table.
    tests
        The most test patterns. Default: 10,000.
    repeats
        New draws of ring and sinusoid, or splits of a table. Default: 10.
    data
        A folder of IDX files. Default: GABALAB_DATA, else MNIST, downloaded once.
    seed
        Decides the draws and the splits.
    jobs
        Cores to use. Default: all.
    quick
        The same study on 500 training patterns, 2,000 test patterns and 2 repeats.
    """

    problem: Many = None
    patterns: int | None = None
    tests: int | None = None
    repeats: int | None = None
    columns: Columns = COLUMNS
    data: Path | None = None
    seed: int = 0
    jobs: int | None = None
    quick: bool = False

    def keywords(self) -> dict[str, Any]:
        options = dict(vars(self))
        sizes = {"patterns": 500, "tests": 2000, "repeats": 2} if options.pop("quick") else {}
        return sizes | options.pop("columns").keywords() | given(problems=options.pop("problem"), **options)


LEARNING = Learning()


def rce_convergence(
    *,
    output: Output,
    lambda0: Annotated[list[float] | None, Parameter(name="--lambda0", consume_multiple=True)] = None,
    order: Many = None,
    remedy: Many = None,
    learning: Learning = LEARNING,
) -> None:
    """Epochs, shrinks and errors of RCE learning against lambda0, order and remedy, beside the theory.

    Parameters
    ----------
    lambda0
        The gains of a new cell, above 1. Default: 1.02 1.2 1.5 2 5.
    order
        random, sorted, near-first or far-first. Default: the first two.
    remedy
        original, falling, test-on-commit or margin. Default: all.
    """
    output.run("rce_convergence", **given(lambda0=lambda0, orders=order, remedies=remedy), **learning.keywords())


def rce_boundaries(
    *,
    output: Output,
    lambda0: Annotated[float, Parameter(name="--lambda0")] = 2.0,
    mapped: int = 300,
    learning: Learning = LEARNING,
) -> None:
    """The double borders and confusion zones of RCE cells, with and without mutual inhibition.

    Parameters
    ----------
    lambda0
        The gain of a new cell, above 1.
    mapped
        The training patterns behind the maps.
    """
    output.run("rce_boundaries", lambda0=lambda0, mapped=mapped, **learning.keywords())


def rce_rules(
    *,
    output: Output,
    rule: Many = None,
    lambda0: Annotated[float, Parameter(name="--lambda0")] = 2.0,
    learning: Learning = LEARNING,
) -> None:
    """Accuracy, prototypes and epochs for each RCE rule, beside nearest neighbour.

    Parameters
    ----------
    rule
        Such as original, vote, global, boxes, expand, dda or greedy. Default: all.
    lambda0
        The gain of a new cell, above 1.
    """
    output.run("rce_rules", lambda0=lambda0, **given(rules=rule), **learning.keywords())


PROTOCOLS = [rce_convergence, rce_boundaries, rce_rules]
