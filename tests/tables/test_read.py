"""Text files as people save them."""

import io
import warnings

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bayes_surv as bs
from bayes_surv.tables import sheet
from bayes_surv.tables.notes import DataWarning

CLEAN = "site,days,died\nLyon,1250.5,1\nBonn,30,0\nLyon,7.25,1\n"
VALUES = {"site": ["Lyon", "Bonn", "Lyon"], "days": [1250.5, 30, 7.25], "died": [1, 0, 1]}


@pytest.fixture
def read(tmp_path):
    def read(content, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return bs.read_table(path, **options)

    return read


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", ";").replace(".", ",").replace("1250", "1.250"),
        CLEAN.replace(",", ";").replace(".", ",").replace("1250", "1\u202f250"),
        CLEAN.replace("1250.5", '"1,250.5"'),
        CLEAN.replace("1250.5", "1'250.5"),
        CLEAN.replace("1250.5", "1.2505E+03"),
        CLEAN.replace("30", "３０"),
        CLEAN.replace("Bonn", '"Bonn" '),
        CLEAN.replace("Bonn", "\x1b[32mBonn\x1b[0m\0\u00a0"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        CLEAN.rstrip(),
        CLEAN + ",,\n\n  \n",
        "Follow-up, 2021\n\n" + CLEAN,
        "Study,,\nExported,2021-01-01,\n,,\n" + CLEAN,
        "Subject,Outcome,\n" + CLEAN,
        "sep=,\n" + CLEAN,
    ],
)
def test_ways_of_saving_give_the_clean_table(read, content):
    assert read(content).to_dict("list") == VALUES


@pytest.mark.parametrize(
    ("encoding", "name", "labels"),
    [
        ("cp1252", "Überleben", ["Zürich", "São Paulo", "Besançon"]),
        ("cp1252", "survie", ["Genève", "Lyon", "Nice"]),
        ("cp949", "생존기간", ["서울", "부산", "대구"]),
        ("cp932", "生存期間", ["東京", "大阪", "さいたま"]),
        ("cp1250", "czas", ["Łódź", "Poznań", "Plzeň"]),
        ("cp1251", "дни", ["Москва", "Казань", "Омск"]),
    ],
)
def test_encodings(read, encoding, name, labels):
    text = f"site,{name}\n" + "".join(f"{label},{days}\n" for days, label in enumerate(labels))
    with pytest.warns(DataWarning, match=f"read as {encoding} text, which gives") as caught:
        table = read(text.encode(encoding))
    assert table.to_dict("list") == {"site": labels, name: [0, 1, 2]}
    assert table.attrs["notes"] == [str(caught[0].message)]


@pytest.mark.parametrize("label", ["Lyon", "5 µg", "±", "女", "Crohn’s", "서울"])
def test_unicode_is_no_guess(read, label):
    text = "arm,days\n" + f"{label},1\n" * 5
    assert read(text).attrs == {}
    for encoding in ("utf-8", "utf-16"):
        table = read(text.encode(encoding))
        assert table["arm"].tolist() == [label] * 5
    assert "read as utf-16 text" in table.attrs["notes"][0]


def test_the_note_on_the_encoding_shows_a_label_but_names_nobody(read):
    rows = [f"Zoë Müller{number},5 µg,1\n" for number in range(6)]
    content = "".join(["name,arm,days\n", *rows]).encode("cp1252")
    lead = "The file was read as cp1252 text, which gives"
    assert read(content, encoding="cp1252").attrs["notes"] == [f"{lead} '5 µg'."]
    alone = read(content.replace(b"\xb5", b"m"), encoding="cp1252")
    assert alone.attrs["notes"] == [f"{lead} the characters 'ë', 'ü'."]


def test_a_named_encoding_is_used_or_refused(read):
    content = "site,days\nŁódź,1\n".encode("cp1250")
    assert read(content, encoding="cp1250")["site"].tolist() == ["Łódź"]
    with pytest.raises(bs.DataError, match="not utf-8 text"):
        read(content, encoding="utf-8")


@pytest.mark.parametrize(
    "options", [{"encoding": "klingon"}, {"encoding": "zip"}, {"separator": "ab"}, {"decimal": ";"}]
)
def test_bad_options(read, options):
    with pytest.raises(bs.ModelError, match=next(iter(options))):
        read(CLEAN, **options)


def test_rows_are_numbered_as_a_spreadsheet_shows_them(read):
    table = read('Title\n\nsite,days\n"two\nlines",1\n\nBonn,2\n')
    assert table.index.tolist() == [4, 6]
    assert table["site"].tolist() == ["two lines", "Bonn"]


def test_the_header_row_can_be_stated(read):
    assert read("a,b,c\nsite,days,\nLyon,1,\n", header=2).columns.tolist() == ["site", "days"]


def test_wanted_names_replace_loose_spellings(read):
    table = read(" OS Days ,DIED,t.event,OS (days)\n1,1,2,3\n", columns=["os_days", "died", "x"])
    assert table.columns.tolist() == ["os_days", "died", "t.event", "OS (days)"]


@pytest.mark.parametrize(
    "cells",
    [
        ["01", "001", "2"],
        ["1.1", "1.10", "2"],
        ["NA", "None", "EU"],
        ["1.5", "n/a", "2"],
        ["1.5", ".", "2"],
        ["1.5", "<5", "2"],
        ["12345678901234567", "12345678901234568", "3"],
        ["=1+1", "<script>", "$a_b$"],
        ["1", "2-", "(3)"],
        ["$1", "€1", "$2"],
    ],
)
def test_text_is_kept_where_a_number_would_lose_something(read, cells):
    assert read("x,y\n" + "".join(f"{cell},1\n" for cell in cells))["x"].tolist() == cells


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1", "1.0", "-0.0", "0"], [1, 1, 0, 0]),
        (["−1.5", "(2.5)", "3.5-", "4"], [-1.5, -2.5, -3.5, 4]),
        (["$9.99", "$1,250.00", "-$5"], [9.99, 1250, -5]),
        (["9,99 €", "1.250 €"], [9.99, 1250]),
        (["1.234", "0.567"], [1.234, 0.567]),
        (["1,234", "1,234,567"], [1234, 1234567]),
    ],
)
def test_number_formats(read, cells, numbers):
    assert read("x;y\n" + "".join(f"{cell};1\n" for cell in cells))["x"].tolist() == numbers


def test_decimal_commas_beside_a_missing_word_are_rewritten(read):
    assert read("x;y\n1,5;1\nn/a;0\n2,25;1\n")["x"].tolist() == ["1.5", "n/a", "2.25"]


def test_one_column_with_decimal_commas(read):
    assert read("days\n1,5\n2,25\n")["days"].tolist() == [1.5, 2.25]


def test_lists_of_codes_are_no_decimals(read):
    assert read('x,y\n"1,2",0.5\n3,1.5\n')["x"].tolist() == ["1,2", "3"]
    assert read('x,y\n"2,1",0.5\n"1,2,3",1.5\n')["x"].tolist() == ["2,1", "1,2,3"]


def test_quoted_decimal_commas_beside_decimal_points(read):
    with pytest.warns(DataWarning, match="commas in column 'x' were read as decimal marks"):
        table = read('x,y\n"1,5",22.1\n"12,3",27.3\n"7,25",32.5\n')
    assert table.to_dict("list") == {"x": [1.5, 12.3, 7.25], "y": [22.1, 27.3, 32.5]}


@pytest.mark.parametrize(
    ("content", "point", "comma"),
    [("x;y\n5;1\n1.234;0\n", 1.234, 1234), ('x,y\n5,1\n"1,234",0\n', 1234, 1.234)],
)
def test_an_ambiguous_mark_is_refused_until_stated(read, content, point, comma):
    with pytest.raises(bs.DataError, match=r"'x' has '1[.,]234' in row 3.*decimal="):
        read(content)
    assert read(content, decimal=".").loc[3, "x"] == point
    assert read(content, decimal=",").loc[3, "x"] == comma
    with pytest.warns(DataWarning, match="left as text"):
        assert read(content, columns=["y"])["y"].tolist() == [1, 0]


def test_another_column_settles_the_mark(read):
    assert read("x;y\n1.234;0,5\n")["x"].tolist() == [1234]
    assert read("x,y\n1.234,5\n")["x"].tolist() == [1.234]


@pytest.mark.parametrize(
    ("content", "note"),
    [
        ("Lyon,5,1\n" + CLEAN, "left out row 1 above it"),
        (CLEAN + "Total,1287.75,2\n", "row 5 as a summary"),
        (CLEAN + "\nTotal:,,2\nMean,429.25,\n", "rows 6, 7 as a summary"),
        (CLEAN + "\nSource: the registry,,\n", "row 6 as a note"),
        ("```csv\n" + CLEAN + "```\n", "row 6 as a note"),
        (CLEAN.replace("Bonn", "site,days,died\nBonn"), "row 3 as a repeat of the header"),
        (CLEAN.replace("died\n", "died\n,(days),1=yes\n"), "row 2 as the units"),
    ],
)
def test_rows_that_are_no_data_are_left_out_aloud(read, content, note):
    with pytest.warns(DataWarning, match=note):
        table = read(content, columns=["days"])
    assert table.to_dict("list") == VALUES
    assert note in table.attrs["notes"][0]


@pytest.mark.parametrize(
    "content",
    [
        "surgery,days,died\nPartial,5,1\nPartial,6,0\nTotal,7,1\n",
        "site,days,died\nLyon,1,1\nBonn,2,0\nLyon,3,\n",
        "site,days,died\nP1,NA,NA\nP2,2,0\nP3,3,1\n",
        "site,days,died\n#1,1,1\n#2,2,0\n#3,3,1\n",
        "site,days,died\nLyon,1,1\nLe Mans,2,0\nLe Mans,,\n",
    ],
)
def test_subjects_that_resemble_such_rows_stay(read, content):
    assert len(read(content)) == 3


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("site,days\n", "no data under"),
        ("1,2\n3,4\n", "no column names"),
        (CLEAN.replace("7.25", "7,25"), "more in row 4.*quotes"),
        ("a,b,c\nx,1,\ny,1,250,\n", "more in row 3"),
        (CLEAN.replace("Bonn", '"Bonn'), "opens in row 3"),
        ('site,days\nLyon,1\n",2\nBonn,3\n",4\n', "opens in row 3"),
    ],
)
def test_refusals_name_the_cause(read, content, message):
    with pytest.raises(bs.DataError, match=message):
        read(content)


def test_short_rows_are_padded_aloud(read):
    with pytest.warns(DataWarning, match="fewer in row 3"):
        assert read("a,b,c\nx,1,2\ny,3\n")["c"].isna().tolist() == [False, True]


def test_row_names_and_unnamed_columns(read):
    expected = {"column 1": [1, 2], "days": [5, 6], "died": [1, 0]}
    assert read('"days" "died"\n"1" 5 1\n"2" 6 0\n').to_dict("list") == expected
    assert read(",days,died\n1,5,1\n2,6,0\n").to_dict("list") == expected


def test_columns_of_one_name(read):
    assert read("a,a,b\n1,1,2\n").columns.tolist() == ["a", "b"]
    with pytest.warns(DataWarning, match="share the name"):
        assert read("a,a,b\n1,3,2\n").columns.tolist() == ["a (column 1)", "a (column 2)", "b"]


def test_paths_that_are_no_local_table(tmp_path):
    (tmp_path / "trial.csv").write_text(CLEAN)
    (tmp_path / "trial.pkl").write_bytes(b"?")
    for path, message in [
        (tmp_path / "trail.csv", "Did you mean 'trial.csv'"),
        (tmp_path / "trial.pkl", "save the table as CSV"),
        (tmp_path, "Cannot read"),
        (f"file://{tmp_path}/trial.csv", "Only local files"),
    ]:
        with pytest.raises(bs.DataError, match=message):
            bs.read_table(path)


def test_size_limit(read, monkeypatch):
    monkeypatch.setattr(sheet, "MAX_COLUMNS", 2)
    with pytest.raises(bs.DataError, match="The limits are"):
        read(CLEAN)


PIECES = st.sampled_from([*',,;\t"\n\n\r .-#\0é', "a", "1", "1.234", "0,5", "Total", "1e999", "NA"])


@given(st.lists(PIECES, max_size=40).map("".join).map(str.encode) | st.binary(max_size=60))
def test_any_file_gives_a_table_or_a_data_error(tmp_path_factory, content):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(content)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DataWarning)
        try:
            table = bs.read_table(path)
        except bs.DataError as error:
            assert "any.csv" in str(error)
        else:
            assert len(table) > 0
            assert table.index.is_monotonic_increasing


@settings(max_examples=20)
@given(
    st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=6),
    st.sampled_from([(",", "."), (";", ","), ("\t", ",")]),
)
def test_numbers_survive_a_round_trip(tmp_path_factory, values, marks):
    path = tmp_path_factory.getbasetemp() / "round.csv"
    pd.DataFrame({"x": values, "y": 0.5}).to_csv(path, sep=marks[0], decimal=marks[1], index=False)
    assert bs.read_table(path)["x"].tolist() == values


def test_thousands_between_tabs(read):
    text = "days\tdied\n1.234\t1\n365\t0\n1.050\t1\n870\t1\n"
    with pytest.raises(bs.DataError, match=r"'1\.234' in row 2.*decimal="):
        read(text)
    assert read(text, decimal=",")["days"].tolist() == [1234, 365, 1050, 870]
    assert read(text.replace("\t", ","))["days"].tolist() == [1.234, 365, 1.05, 870]
    ordinary = text.replace("365", "2").replace("870", "11")
    assert read(ordinary)["days"].tolist() == [1.234, 2, 1.05, 11]


def test_arguments_of_other_types(read):
    assert list(read(CLEAN, columns=pd.Index(["Site", "Days"]))) == ["Site", "Days", "died"]
    for content in (io.StringIO(CLEAN), pd.DataFrame(VALUES)):
        with pytest.raises(bs.DataError, match="Expected a file's path"):
            bs.read_table(content)


@pytest.mark.parametrize("separator", [",", ";", "\t", " "])
def test_the_bare_na_of_r_is_missing(read, separator):
    text = '"arm","old","days"\n"a ""b""",TRUE,1\n"NA",FALSE,2\nNA,NA,NA\n"",NA,4\n'
    table = read(text.replace(",", separator))
    assert table.astype(object).fillna("-").to_dict("list") == {
        "arm": ['a "b"', "NA", "-", "-"],
        "old": ["TRUE", "FALSE", "-", "-"],
        "days": [1, 2, "-", 4],
    }


@pytest.mark.parametrize(
    "content", ['region,days\n"EU, west",1\nNA,2\n', '"region","days"\nEU,1\nNA,2\n']
)
def test_na_is_a_label_where_text_needs_no_quotes(read, content):
    assert read(content).loc[3, "region"] == "NA"
    with pytest.warns(DataWarning, match="'region' has NA in row 3"):
        read(content, columns=["region"])
    assert read("days,died\nNA,1\n2,0\n", columns=["days"]).attrs == {}


@pytest.mark.parametrize(("separator", "names"), [(",", "73"), (" ", "73"), ("\t", "ba")])
def test_the_row_names_of_a_subset(read, separator, names):
    text = '"days","died"\n"{}",5,1\n"{}",6,0\n'.format(*names).replace(",", separator)
    assert read(text)[["days", "died"]].to_dict("list") == {"days": [5, 6], "died": [1, 0]}


@pytest.mark.parametrize("rows", ["7,5,1\n3,2,0\n", '"a",5,1\n"b",2,5\n'])
def test_a_decimal_comma_in_each_row_is_no_row_name(read, rows):
    with pytest.raises(bs.DataError, match="there are more"):
        read('"x","y"\n' + rows)


@pytest.mark.parametrize("columns", [None, ["days"], ["site"]])
def test_comment_lines_above_the_header(read, columns):
    comments = (
        "#Site,Survival,Status\n#The site,In days,Dead or not\n#STRING,NUMBER,NUMBER\n#1,9,1\n"
    )
    table = read(comments + CLEAN, columns=columns)
    assert table.to_dict("list") == VALUES
    assert table.index.tolist() == [6, 7, 8]


def test_a_header_may_start_like_a_comment(read):
    table = read("# An export\n#id,days,died\nP1,NA,NA\nP2,5,1\n")
    assert table["#id"].tolist() == ["P1", "P2"]
