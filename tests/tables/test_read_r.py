"""R's own files, written here byte by byte as R serialises them."""

import gzip
import struct

import numpy as np
import pandas as pd
import pytest

import bayes_surv as bs
from bayes_surv.tables.notes import DataWarning

NIL = struct.pack(">i", 254)


def chars(text):
    raw = text if isinstance(text, bytes) else text.encode()
    return struct.pack(">ii", 9, len(raw)) + raw


def pairlist(items):
    tagged = (struct.pack(">ii", 0x402, 1) + chars(name) + item for name, item in items.items())
    return b"".join(tagged) + NIL


def vector(kind, cells, classes=(), **about):
    if classes:
        about["class"] = text(*classes)
    flags = kind | (0x100 if classes else 0) | (0x200 if about else 0)
    attributes = pairlist(about) if about else b""
    return struct.pack(">ii", flags, len(cells)) + b"".join(cells) + attributes


def text(*cells):
    return vector(16, [chars(cell) for cell in cells])


def doubles(*cells, **about):
    return vector(14, [struct.pack(">d", cell) for cell in cells], **about)


def integers(*cells, **about):
    return vector(13, [struct.pack(">i", cell) for cell in cells], **about)


def frame(**columns):
    return vector(19, list(columns.values()), ["data.frame"], names=text(*columns))


def surv(kind, *columns, **about):
    cells = [cell for column in columns for cell in column]
    shape = integers(len(columns[0]), len(columns))
    return doubles(*cells, classes=["Surv"], dim=shape, type=text(kind), **about)


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        start = b"X\n" + struct.pack(">iii", 2, 0x40000, 0x20300)
        if isinstance(content, dict):
            path, raw = tmp_path / "all.RData", b"RDX2\n" + start + pairlist(content)
        else:
            path, raw = tmp_path / "one.rds", start + content
        path.write_bytes(gzip.compress(raw))
        return bs.read_table(path, **options)

    return read


def test_the_year_9999_beside_fractions_of_a_day(read):
    days = (2_932_896, 18_262.3, np.nan)
    moments = doubles(*(86_400 * day + 0.1 for day in days), classes=["POSIXct", "POSIXt"])
    table = read(frame(day=doubles(*days, classes=["Date"]), moment=moments))
    for name in table:
        shown = table[name].dt.strftime("%Y-%m-%d %H:%M").fillna("")
        assert shown.tolist() == ["9999-12-31 00:00", "2020-01-01 07:12", ""]


def test_integer64(read):
    cells = [struct.pack(">q", number) for number in (30, -1, -(2**63), 2**53 + 1)]
    table = read(frame(t=vector(14, cells, ["integer64"])))
    assert table["t"].tolist() == [30, -1, pd.NA, 2**53 + 1]


def test_factors_keep_their_order(read):
    levels = vector(16, [chars("low"), chars("high"), struct.pack(">ii", 9, -1)])
    grade = integers(2, 1, 3, -(2**31), classes=["ordered", "factor"], levels=levels)
    column = read(frame(grade=grade))["grade"]
    assert column.dtype == pd.CategoricalDtype(["low", "high"], ordered=True)
    assert column.cat.codes.tolist() == [1, 0, -1, -1]


def test_haven_labels_and_declared_missing_values(read):
    classes = ["haven_labelled_spss", "haven_labelled", "vctrs_vctr"]
    content = frame(
        t=doubles(5, 999, -8, classes=classes, na_values=doubles(999), na_range=doubles(-9, -1)),
        e=integers(
            1, 0, 1, classes=classes[1:], labels=integers(0, 1, names=text("dead", "alive"))
        ),
    )
    table = read(content)
    np.testing.assert_equal(table["t"].to_numpy(), [5, np.nan, np.nan])
    assert table["e"].tolist() == ["alive", "dead", "alive"]
    assert table["e"].cat.categories.tolist() == ["dead", "alive"]
    assert read(content, value_labels=False)["e"].tolist() == [1, 0, 1]


def test_surv_columns_are_taken_apart(read):
    table = read(
        frame(
            y=surv("right", [5, 8], [1, 0]),
            z=surv("counting", [1, 2], [5, 8], [0, 1]),
            m=surv("mright", [5, 8], [2, 0], states=text("relapse", "death")),
        )
    )
    assert table.to_dict("list") == {
        **{"y_time": [5, 8], "y_status": [1, 0]},
        **{"z_start": [1, 2], "z_stop": [5, 8], "z_status": [0, 1]},
        **{"m_time": [5, 8], "m_status": ["death", "censored"]},
    }


@pytest.mark.parametrize(
    ("column", "holds"),
    [
        (surv("left", [5, 8], [1, 0]), "left-censored times"),
        (doubles(1, 2, 3, 4, dim=integers(2, 2)), "a matrix"),
        (vector(19, [doubles(1), doubles(1, 2)]), "a list"),
    ],
)
def test_other_columns_are_left_out_aloud(read, column, holds):
    scaled = doubles(-1, 1, dim=integers(2, 1))
    with pytest.warns(DataWarning, match=f"Left out column 'y', which holds {holds}"):
        assert read(frame(x=scaled, y=column)).to_dict("list") == {"x": [-1, 1]}


def test_a_workspace_may_hold_functions(read):
    function = struct.pack(">ii", 0x403, 253) + NIL + doubles(1)
    workspace = {"f": function, "trial": frame(t=doubles(5)), "sites": frame(n=doubles(2))}
    assert read(workspace, sheet="trial").to_dict("list") == {"t": [5]}
    assert read(workspace, columns=["n"]).to_dict("list") == {"n": [2]}
    with pytest.raises(bs.DataError, match="any of the data frames 'trial', 'sites'"):
        read(workspace)
    with pytest.raises(bs.DataError, match="Save the data frame alone"):
        read({**workspace, "connection": struct.pack(">i", 248)})


def test_text_in_another_encoding(read):
    content = frame(site=text(*["Łódź".encode("cp1250")] * 5))
    with pytest.raises(bs.DataError, match=r"not utf-8\. Name its encoding"):
        read(content)
    table = read(content, encoding="cp1250")
    assert table.attrs["notes"] == ["The file was read as cp1250 text, which gives 'Łódź'."]
    assert read(frame(site=text("Łódź")))["site"].tolist() == ["Łódź"]
