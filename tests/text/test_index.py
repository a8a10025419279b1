import json
import math
import shutil
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickwise import Filters, build_index, open_engine
from clickwise.engines.base import EngineError
from clickwise.errors import InputError
from clickwise.text.analysis import Analyzer
from clickwise.text.index import MANIFEST, SearchIndex
from clickwise.text.index_snippets import best_snippet


def table(**texts):
    return pl.DataFrame({"doc": list(texts), "text": list(texts.values())})


def docs(engine, query):
    return [hit.doc for hit in engine.search(query).hits]


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    texts = table(
        band="The Who played loud music",
        green="green tea from Japan",
        apart="tea that is not green",
        cat="我的猫喜欢东京",
        mail="send an e-mail at -5 degrees",
    )
    build_index(texts.with_columns(tags=pl.lit(["misc"])), folder := tmp_path_factory.mktemp("index"))
    return open_engine(folder)


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("playing", {"band"}),
        ("the who", {"band"}),
        ("the tea", {"green", "apart"}),
        ('"green tea"', {"green"}),
        ("“green tea” music", {"green"}),
        ("tea -japan", {"apart"}),
        ('tea -"not green"', {"green"}),
        ("-tea", set()),
        ("e-mail", {"mail"}),
        ("-5", {"mail"}),
        ("东京", {"cat"}),
        ("猫", {"cat"}),
        ("misc", {"band", "green", "apart", "cat", "mail"}),
    ],
)
def test_query_syntax(engine, query, expected):
    assert set(docs(engine, query)) == expected


@given(st.text(st.sampled_from('"-\\():*~[]^ 猫😀\0') | st.characters(), max_size=30))
def test_no_query_is_a_syntax_error(engine, query):
    results = engine.search(query)
    assert results.total == len(results.hits)


def test_scores_are_bm25(tmp_path):
    build_index(table(a="tea tea pot", b="tea", c="cup mug"), tmp_path)
    idf = math.log(1 + (3 - 2 + 0.5) / (2 + 0.5))
    expected = {
        doc: idf * 2.2 * tf / (tf + 1.2 * (0.25 + 0.75 * n / 2)) for doc, tf, n in (("a", 2, 3), ("b", 1, 1))
    }
    assert {hit.doc: hit.score for hit in open_engine(tmp_path).search("tea").hits} == pytest.approx(
        expected, rel=1e-5
    )


@pytest.mark.parametrize(
    ("language", "text", "query"),
    [
        ("german", "Die Häuser sind in der Stadt und das ist nicht neu", "haus"),
        ("french", "Les chevaux sont dans le pré et ils ne sont pas pour nous", "cheval"),
        ("spanish", "Las canciones de los niños que están en el parque por la tarde", "canción"),
        ("english", "Новые книги", "книга"),
    ],
)
def test_language_is_detected_and_stemmed(tmp_path, language, text, query):
    assert build_index(table(a=text), tmp_path).language == language
    assert docs(open_engine(tmp_path), query) == ["a"]


def test_an_open_engine_sees_updates_and_deletes(tmp_path, cli):
    folder, file = tmp_path / "index", tmp_path / "docs.csv"
    build_index(table(a="tea", b="tea", c="tea"), folder)
    engine = open_engine(folder)
    table(b="coffee", d="tea").write_csv(file)
    report = cli("index", file, "-o", folder, "--delete", "a", "--delete", "zz", "--json").json
    assert [report[key] for key in ("added", "updated", "deleted", "documents", "not_found")] == [
        1,
        1,
        1,
        3,
        ["zz"],
    ]
    assert (docs(engine, "tea"), docs(engine, "coffee")) == (["c", "d"], ["b"])
    assert cli("index", file, "-o", folder, "--replace", "--json").json["deleted"] == 1
    assert cli("index", "-o", folder, "--delete", "d", "--json").json["documents"] == 1
    assert docs(engine, "tea coffee") == ["b"]
    assert "not applied" in engine.search("coffee", filters=Filters("de")).warnings[0]


def test_an_interrupted_update_changes_nothing(tmp_path, monkeypatch):
    build_index(table(a="tea"), tmp_path)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(SearchIndex, "_document", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        build_index(table(b="coffee"), tmp_path, replace=True)
    assert build_index(table(c="tea"), tmp_path).documents == 2


def test_refusals(tmp_path):
    folder = tmp_path / "index"
    build_index(table(a="tea"), folder)
    for arguments, options, message in [
        ((table(a="x"), tmp_path), {}, "not an index"),
        ((table(a="x"), folder), {"language": "german"}, "stemmed as english"),
        ((table(a="x"), folder), {"delete": ["a"]}, "Choose one"),
        ((None, folder), {"replace": True, "delete": ["a"]}, "Give documents"),
        ((None, tmp_path / "absent"), {"delete": ["a"]}, "no index"),
        ((pl.DataFrame({"doc": ["a"], "price": [1]}), folder), {}, "no text"),
    ]:
        with pytest.raises(InputError, match=message):
            build_index(*arguments, **options)
    with SearchIndex(folder)._writer(), pytest.raises(InputError, match="another process"):
        build_index(table(b="x"), folder)
    assert len(SearchIndex(folder)) == 1


@pytest.mark.parametrize("pattern", ["meta.json", MANIFEST, "*.store", "*.term", "*.idx"])
def test_damage_is_a_clear_error(tmp_path, pattern):
    build_index(table(a="tea"), tmp_path)
    next(tmp_path.glob(pattern)).write_bytes(b"[1]")
    with pytest.raises((InputError, EngineError), match="damaged"):
        open_engine(tmp_path).search("tea")


def test_the_first_format_opens_and_a_later_one_is_refused(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "formats" / "index-1", tmp_path / "index")
    assert docs(open_engine(folder), "kettles") == ["kettle", "descale"]
    assert build_index(table(new="kettle"), folder).documents == 4
    (folder / MANIFEST).write_text(json.dumps({"version": 99}))
    with pytest.raises(InputError, match="newer clickwise"):
        open_engine(folder)


def test_a_snippet_shows_the_heaviest_terms():
    filler = "Some words go here and say nothing. " * 20
    text = f"Tea comes first. {filler}Green tea is rare. {filler}"
    analyzer = Analyzer()
    assert best_snippet(text, {"tea": 1, "green": 2}, analyzer).startswith("Green tea is rare.")
    assert best_snippet(text, {"absent": 1}, analyzer).startswith("Tea comes first.")


@given(
    st.lists(st.sampled_from(["word", "end.", "3.14", "é" * 90, "a,", "\n"]), max_size=150),
    st.integers(0, 150),
)
def test_a_snippet_is_a_short_piece_of_the_text_with_the_term(words, place):
    text = " ".join([*words[:place], "kettle", *words[place:]])
    snippet = best_snippet(text, {"kettl": 1}, Analyzer())
    assert "kettle" in snippet and len(snippet) <= 244 and snippet.strip("… ") in " ".join(text.split())
