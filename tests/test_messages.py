"""A message names keywords in Python, and flags on the command line."""

import ast
import re
from pathlib import Path

import pytest

import gabalab
from gabalab import protocols
from gabalab.cli import app, main
from gabalab.cli.wording import with_flags
from gabalab.errors import InputError

PACKAGE = Path(gabalab.__file__).parent


def test_no_text_of_the_library_names_a_flag():
    flags = set()
    for path in set(PACKAGE.rglob("*.py")) - set(PACKAGE.glob("cli/*.py")):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Constant) and isinstance(node.value, str) and " " in node.value:
                flags |= {(path.name, flag) for flag in re.findall(r"(?<![-\w])--[a-z][a-z-]+", node.value)}
    assert not flags


@pytest.mark.parametrize(
    ("in_python", "typed"),
    [
        ("Choose another `out`, or pass `overwrite=True`.", "Choose another --out, or pass --overwrite."),
        ("`time_unit` or `trials=3`", "--time-unit or --trials 3"),
        ("`columns=['time_ms', 'cell']`", "--columns time_ms cell"),
        ("`roles={'my block': 'trial'}`", "--roles 'my block=trial'"),
        ("`at={'exc.C': ...}`", "--at exc.C=VALUE"),
        ("first `import` the module", "first --import the module"),
        ("the file a`b`c, `out=print(1)` and `contents`", "the file a`b`c, `out=print(1)` and `contents`"),
    ],
)
def test_the_command_line_says_keywords_as_flags(in_python, typed):
    assert with_flags(in_python, app) == typed


def test_one_fault_names_the_keyword_in_python_and_the_flag_in_a_shell(tmp_path, capsys):
    table = tmp_path / "spikes.csv"
    table.write_text("time,cell\n1.5,0\n2.5,1\n")
    with pytest.raises(InputError, match="Give `time_unit`"):
        protocols.analyse(table)
    assert main(["analyse", str(table), "--out", str(tmp_path / "out")]) == 1
    assert "Give --time-unit" in capsys.readouterr().err


@pytest.mark.parametrize("name", [name for name in protocols.__all__ if name.islower()])
def test_a_misspelt_keyword_is_a_type_error_that_names_the_function(name):
    with pytest.raises(TypeError, match=name):
        getattr(protocols, name)(nonesuch=1)


@pytest.mark.parametrize(
    ("name", "wrong", "right"),
    [("decision_time", "decay", "decays"), ("sweep", "overwite", "overwrite"), ("rce_rules", "lable", "label")],
)
def test_a_misspelt_keyword_suggests_the_right_one(name, wrong, right):
    with pytest.raises(InputError, match=f"Did you mean '{right}'"):
        getattr(protocols, name)(**{wrong: 1})
