import csv
import zipfile

import polars as pl
import pytest

from clickwise.data.write import write_table
from clickwise.errors import InputError

FORMULAS = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "\t=1", " =1", "{=1}"]


def test_csv_holds_no_live_formula_unless_exact(tmp_path):
    table = pl.DataFrame({"=name": [*FORMULAS, "-5", "a=b"]})
    for exact, expected in (
        (False, ["'=name", *("'" + text for text in FORMULAS[:-1]), "{=1}"]),
        (True, ["=name", *FORMULAS]),
    ):
        write_table(table, tmp_path / "a.csv", exact=exact)
        with (tmp_path / "a.csv").open(newline="") as file:
            assert [cell for (cell,) in csv.reader(file)] == [*expected, "-5", "a=b"]


def test_a_sheet_holds_text_not_formulas(tmp_path):
    write_table(pl.DataFrame({"query": FORMULAS}), tmp_path / "a.xlsx")
    assert b"<f" not in zipfile.ZipFile(tmp_path / "a.xlsx").read("xl/worksheets/sheet1.xml")
    assert pl.read_excel(tmp_path / "a.xlsx")["query"].to_list() == FORMULAS


def test_nested_values_become_json(tmp_path):
    write_table(pl.DataFrame({"tags": [["a", "b"]]}), tmp_path / "a.tsv.gz")
    assert pl.read_csv(tmp_path / "a.tsv.gz", separator="\t").item() == '["a","b"]'


def test_an_unknown_ending_writes_nothing(tmp_path):
    with pytest.raises(InputError, match=r"\.parquet"):
        write_table(pl.DataFrame({"a": [1]}), tmp_path / "a.txt")
    assert not list(tmp_path.iterdir())
