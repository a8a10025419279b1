import gzip
import zipfile

import polars as pl
import pytest

from clickwise.data import limits
from clickwise.data.read import read_log
from clickwise.data.write import write_table
from clickwise.errors import LimitError

HEADER = "page,doc,position,click\n"


def test_results_per_page():
    def page(results):
        return pl.select(page=1, doc=pl.int_range(results), position=pl.int_range(results) + 1, click=0)

    assert len(read_log(page(10_000))) == 10_000
    with pytest.raises(LimitError, match="10,001 results"):
        read_log(page(10_001))
    with pytest.raises(LimitError, match="position 2,000,000,000"):
        read_log(page(1).with_columns(position=2_000_000_000))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_line_length(write, monkeypatch, pack):
    monkeypatch.setattr(limits, "MAX_LINE_BYTES", 2 << 20)
    assert len(read_log(write("fits", pack(f"{HEADER}1,{'a' * (1 << 20)},1,0\n".encode())))) == 1
    with pytest.raises(LimitError, match="longer than the limit"):
        read_log(write("long", pack(f"{HEADER}1,{'a' * (3 << 20)},1,0\n".encode())))


@pytest.mark.parametrize("start", ['{"page":1,"doc":', '{"user_query":"a","x":', '[{"doc":'])
def test_json_nesting(write, start):
    with pytest.raises(LimitError, match="nests JSON"):
        read_log(write("deep", start + "[" * 50_000 + "]" * 50_000 + "}\n"))


def test_brackets_in_text_are_not_nesting(write):
    text = '{"page":1,"doc":"a","position":1,"click":1,"query":"' + '[{\\"' * 300 + '"}\n'
    assert read_log(write("log", text)).table["query"][0] == '[{"' * 300


def test_unpacked_size(write, monkeypatch, tmp_path):
    monkeypatch.setattr(limits, "FREE_UNPACKED_BYTES", 1 << 20)
    content = (HEADER + "1,a,1,0\n" * 500_000).encode()
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", content)
    for path in (write("a.gz", gzip.compress(content)), tmp_path / "a.zip"):
        with pytest.raises(LimitError, match="unpacks to over"):
            read_log(path)
    for _ in range(4):
        content = gzip.compress(content)
    with pytest.raises(LimitError, match="times over"):
        read_log(write("b.gz", content))


def test_xml_entities_and_nesting(write):
    with pytest.raises(LimitError, match="entities"):
        read_log(write("a.xml", '<!DOCTYPE t [<!ENTITY a "aaaa">]><t><session>&a;</session></t>'))
    with pytest.raises(LimitError, match="nests XML"):
        read_log(write("b.xml", "<session>" + "<a>" * 500))


def test_a_sheet_with_one_cell_far_away(table, tmp_path):
    write_table(table, tmp_path / "a.xlsx")
    with zipfile.ZipFile(tmp_path / "a.xlsx") as old, zipfile.ZipFile(tmp_path / "b.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, old.read(name).replace(b'r="G19"', b'r="XFD1048576"'))
    with pytest.raises(LimitError, match="cells"):
        read_log(tmp_path / "b.xlsx")
