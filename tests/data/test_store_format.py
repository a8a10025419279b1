"""A store written by the first release, from simulated pages, must open in every later one."""

from pathlib import Path
from shutil import copytree

from clickwise.data.store import Store
from clickwise.data.store_read import read_store


def test_a_store_of_format_1_can_be_read_and_written(tmp_path):
    folder = copytree(Path(__file__).parents[1] / "formats" / "store-v1", tmp_path / "store")
    rows, documents = read_store(folder)
    clicked = rows.filter(click=1).select("query", "doc", "position", "dwell", "locale").rows()
    assert clicked == [("q0", "d1", 2, 12.5, "en"), ("q0", "d1", 2, 12.5, "en"), ("q1", "d9", 2, 12.5, "en")]
    assert [rows[name].sum() for name in ("randomized", "pinned", "conversion", "vote")] == [6, 1, 1, 1]
    assert (rows.height, documents.shape) == (18, (13, 3))
    with Store(folder) as store:
        assert store.click(rows["page"][0], rows["doc"][0], 0.0).result()[1]
