import gzip

import numpy as np
import pytest

from gabalab import tables
from gabalab.errors import InputError
from gabalab.tables import read_table
from gabalab.tables.leaks import copied_rows

CLEAN = "width,rate,kind\n0.25,-12.5,basket\n1.5,3,pyramidal\n2,1200.75,basket\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
FEATURES, LABELS = [[0.25, -12.5], [1.5, 3], [2, 1200.75]], ["basket", "pyramidal", "basket"]

SAVED = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "decimal commas": SEMICOLONS,
    "quoted decimal commas": "".join('"' + line.replace(";", '","') + '"\n' for line in SEMICOLONS.splitlines()),
    "grouped thousands": CLEAN.replace("1200.75", '"1,200.75"'),
    "thousands grouped by points": SEMICOLONS.replace("1200", "1.200"),
    "Windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "Excel's Unicode text": CLEAN.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
    "a title": "Cells of 3 May, slice 2\n\n" + CLEAN,
    "a padded title": "Cells;;\n;;\n" + SEMICOLONS,
    "empty rows": CLEAN.replace("\n", "\n\n,,\n"),
    "empty columns": CLEAN.replace("\n", ",,\n"),
    "comments": "# rig 2\n" + CLEAN + "# end\n",
    "a repeated header": CLEAN.replace("\n2,", "\nwidth,rate,kind\n2,"),
    "a typeset minus and an exponent": CLEAN.replace("-12.5", "\N{MINUS SIGN}1.25E+01"),
    "pandas' index": "".join(f"{k or ''},{line}\n" for k, line in enumerate(CLEAN.splitlines())),
    "R's row names": "".join(f"{k}," * bool(k) + f"{line}\n" for k, line in enumerate(CLEAN.splitlines())),
}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        (tmp_path / "cells.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / "cells.csv", **options)

    return read


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_people_save_it_gives_the_clean_result(read, form):
    features, labels = read(SAVED[form]).labelled()
    assert (features.tolist(), labels.tolist()) == (FEATURES, LABELS)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("1\n2\n", "no rows that are split"),
        ("width,kind\n", "header but no rows"),
        (CLEAN.partition("\n")[2], "line 1 holds values. Add a header"),
        (CLEAN.encode() + b"\x81", "not text in UTF-8"),
        (CLEAN.replace("1.5,3", "1.5,"), "line 3: the column 'rate' is empty"),
        ("Title\n\n" + CLEAN.replace("1.5,3", "1.5,NaN"), "line 5: the column 'rate' holds 'NaN'"),
        (CLEAN.replace("0.25,-12.5", "NA,NA"), "line 2: the column 'width' holds 'NA'"),
        (CLEAN.replace("pyramidal", "x" * 201), "line 3: .* over 200 characters"),
        (CLEAN.replace("1.5,3", "1.5,1e999"), "line 3: the column 'rate' is too large"),
        (CLEAN.replace("pyramidal", ""), "line 3: the column 'kind' is empty"),
        (CLEAN.replace("pyramidal", "Basket"), "holds 'Basket', and another row 'basket'"),
        ("x,kind\n1,\u00e9\n2,e\u0301\n", "Spell them alike"),
        (CLEAN.replace("1.5,3", "1,5,3"), "line 3 has 4 cells, but the header on line 1 has 3"),
        (CLEAN + "Recorded on rig 2\n", "line 5 has 1 cells"),
        (CLEAN.replace("rate", "Width"), "2 columns named"),
        (CLEAN.replace("rate", ""), "column 2 has values but no name"),
        (SEMICOLONS.replace("1,5", "1.5"), "line 3: the column 'width' holds '1.5', which does not fit"),
    ],
)
def test_a_faulty_table_names_its_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content).labelled()


def test_a_doubtful_decimal_mark_is_asked_for(read):
    content = "rate;kind\n1,250;a\n7;b\n"
    with pytest.raises(InputError, match=r"line 2: .* Give `decimal="):
        read(content).labelled()
    assert [read(content, decimal=mark).numbers("rate")[0, 0] for mark in ",."] == [1.25, 1250]


@pytest.mark.parametrize(
    ("content", "options", "features", "labels"),
    [
        ("Class,a,b\n1,2,3\n4.0,5,6\n", {}, [[2, 3], [5, 6]], [1, 4]),
        ("a,b,c\n1,x,3\n4,y,6\n", {}, [[1, 3], [4, 6]], ["x", "y"]),
        ("a,b,c\n1,2,3\n4,5,6\n", {"label": "C"}, [[1, 2], [4, 5]], [3, 6]),
        ("id,Cell Type,c\nu,2,3\nv,5,6\n", {"label": "cell_type", "ignore": ["ID"]}, [[3], [6]], [2, 5]),
    ],
)
def test_the_labels_are_found(read, content, options, features, labels):
    assert [part.tolist() for part in read(content).labelled(**options)] == [features, labels]


def test_a_doubtful_or_misspelt_column_is_named(read):
    table = read("id,rate,kind\nu,1,a\nv,2,b\n")
    with pytest.raises(InputError, match="could be any of id, kind"):
        table.labelled()
    with pytest.raises(InputError, match="Did you mean 'kind'"):
        table.labelled("knid")


@pytest.mark.parametrize(("last", "listed"), [("2255", "kind, width, other"), ("uvuv", "other, kind")])
def test_no_other_column_is_taken_for_labels_that_are_numbers(read, last, listed):
    table = read("kind,width,other\n" + "".join(f"{k % 2},0.{k}5,{cell}\n" for k, cell in enumerate(last)))
    with pytest.raises(InputError, match=f"could be any of {listed}. Name"):
        table.labelled()
    assert table.labelled("kind", ["other"])[1].tolist() == [0, 1, 0, 1]


def noise_with(name, values):
    rng = np.random.default_rng(0)
    rows = (f"{rng.normal():.4f},{value},{2 * row // len(values)}\n" for row, value in enumerate(values))
    return f"width,{name},class\n" + "".join(rows)


RNG = np.random.default_rng(0)


@pytest.mark.parametrize(
    ("name", "values", "cause"),
    [
        ("n", range(20), "only counts the rows"),
        ("n", np.delete(np.arange(100), 40), "only counts the rows"),
        ("n", 90_000 - RNG.integers(1, 500, 100).cumsum(), "only counts the rows"),
        ("n", np.r_[:50, :50], "only counts the rows"),
        ("n", RNG.permutation(150)[:100], "gives each row a number of its own"),
        ("n", np.delete(np.arange(40), 7).repeat(3), "only counts the rows"),
        ("frame", np.delete(np.arange(300) / 30, 7), "only tells the order of the rows"),
        ("Timestamp", np.random.default_rng(2).uniform(1, 5, 200).cumsum(), "only tells the order of the rows"),
        ("MouseID", RNG.integers(0, 10, 100), "is named as an identifier"),
        ("Sample code number", RNG.integers(0, 10**6, 10), "is named as an identifier"),
    ],
)
def test_an_identifier_is_not_taken_for_a_feature(read, name, values, cause):
    table = read(noise_with(name, values))
    with pytest.raises(InputError, match=f"'{name}' {cause}"):
        table.labelled()
    assert table.labelled(ignore=[name])[0].shape == (len(values), 1)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("acid", RNG.integers(0, 300, 200)),
        ("mass", RNG.integers(0, 10**6, 200)),
        ("age", np.sort(RNG.integers(18, 80, 200))),
        ("spike number", np.arange(200) % 5),
        ("day", np.arange(600) % 30),
        ("index", RNG.random(200)),
        ("depth (um)", np.arange(200)),
        ("weight", np.sort(np.random.default_rng(2).random(200))),
        ("time", np.random.default_rng(2).random(200)),
    ],
)
def test_a_measurement_is_not_taken_for_an_identifier(read, name, values):
    assert read(noise_with(name, values)).labelled()[0].shape == (len(values), 2)


def test_the_rows_of_a_table_that_was_pasted_twice_are_copies_and_chance_repeats_are_not(read):
    content = noise_with("n", np.arange(50) % 3)
    assert copied_rows(*read(content + content).labelled()).tolist() == [False] * 50 + [True] * 50
    coarse = "a,b,class\n" + "".join(f"{a},{b},{a % 2}\n" for a, b in np.random.default_rng(1).integers(0, 8, (200, 2)))
    assert not copied_rows(*read(coarse).labelled()).any()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_accents_survive_each_of_excels_encodings_and_gzip(tmp_path, encoding):
    content = ("size (µm),kind\n" + "1,a\n" * 3000 + "2,Körnerzelle\n").encode(encoding)
    (tmp_path / "cells.csv.gz").write_bytes(gzip.compress(content))
    table = read_table(tmp_path / "cells.csv.gz")
    assert (table.names, table.column("kind")[-1]) == (("size (µm)", "kind"), "Körnerzelle")


def test_a_truncated_or_swelling_gzip_file_is_refused(tmp_path, monkeypatch):
    path, packed = tmp_path / "cells.csv.gz", gzip.compress(CLEAN.encode() * 1000)
    path.write_bytes(packed[:-20])
    with pytest.raises(InputError, match="is truncated"):
        read_table(path)
    path.write_bytes(packed)
    monkeypatch.setattr(tables.reading, "MOST_BYTES", 10 * len(packed))
    with pytest.raises(InputError, match="too large"):
        read_table(path)


def test_numbers_are_read_to_the_last_bit(read):
    values = np.random.default_rng(0).normal(size=(300, 3)) * [1e-30, 1, 1e30]
    table = read("a,b,c\n" + "".join(",".join(map(repr, row)) + "\n" for row in values.tolist()))
    assert np.array_equal(table.numbers(*"abc"), values)


def test_a_missing_or_oversized_file_is_refused(read, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="There is no table"):
        read_table(tmp_path)
    monkeypatch.setattr(tables.reading, "MOST_BYTES", 10)
    with pytest.raises(InputError, match="may have 10 bytes at most"):
        read(CLEAN)
