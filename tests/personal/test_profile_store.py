import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickwise import ClickwiseError, Profile
from clickwise.personal.profile_counting import TermCounter, phrase_ids
from clickwise.personal.profile_data import ProfileData
from clickwise.text.analysis import Analyzer
from tests.personal.profile_samples import firefox, mbox, terms, titles, write


def rows(data):
    counts = data.counts
    return [
        {
            data.terms[column]: count
            for column, count in zip(counts[row].indices, counts[row].data, strict=True)
        }
        for row in range(len(data))
    ]


WORDS = ["tea", "Teas", "the", "pot", "cup", "mug", "leaf"]


@given(
    st.lists(st.lists(st.sampled_from(WORDS), max_size=12).map(" ".join), max_size=6),
    st.sampled_from([None, 1, 3]),
)
def test_counts_and_phrases_match_brute_force(texts, most):
    analyzer = Analyzer()
    counter = TermCounter(analyzer, lambda new: list(map(WORDS.index, new)))
    for batch in (texts[:2], texts[2:]):
        counts, phrases = counter.count(batch, most)
        for row, analysed in enumerate(map(analyzer.terms, batch)):
            kept = {WORDS[column]: n for column, n in zip(counts[row].indices, counts[row].data, strict=True)}
            assert kept == dict(Counter(analysed).most_common(most))
            assert phrases[row].indices.tolist() == sorted(set(phrase_ids(analysed)))


def test_loading_new_rows_equals_loading_afresh(tmp_path):
    profile = Profile(tmp_path, create=True)
    texts = ["green tea and green leaves", "", "black tea"]
    profile.add_documents({"doc": str(n), "text": text} for n, text in enumerate(texts))
    first = profile.load()
    assert profile.load() is first and rows(first) == rows(ProfileData.from_texts(texts))
    with Profile(tmp_path) as other:
        other.record_query("oolong tea", time=5.0)
        other.like("2")
    grown, fresh = profile.load(), Profile(tmp_path).load()
    assert (len(first), "oolong" in first.term_ids, grown.erasures) == (3, False, first.erasures)
    assert rows(grown) == rows(fresh) == [*rows(first), {"oolong": 1, "tea": 1}, {"black": 1, "tea": 1}]
    assert (grown.phrases != fresh.phrases).nnz == 0 and grown.phrases[
        3, phrase_ids(["oolong", "tea"])[0]
    ] == 1
    assert (
        np.isnan(grown.times[0])
        and grown.times[3] == 5
        and grown.of_kind("like").tolist()[3:] == [False, True]
    )
    assert [each["kind"] for each in profile.describe(grown.ids[[3, 0]])] == ["query", "document"]
    profile.dislike("2")
    assert profile.ratings() == {"2": -1} and profile.load().erasures != first.erasures
    profile.unrate("2")
    assert len(profile.load()) == 4


def test_threads_and_connections_share_a_profile(tmp_path):
    profiles = [Profile(tmp_path, create=True), Profile(tmp_path)]

    def click(n):
        profiles[n % 2].record_click("tea", {"doc": str(n), "title": f"word{n}"}, detail=np.array([n]))
        return f"word{n}" in profiles[0].load().term_ids

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(click, range(40)))
    assert all(
        row == {f"word{doc}": 1}
        for row, doc in zip(rows(profiles[0].load()), profiles[1].load().docs, strict=True)
    )
    assert sorted(click["detail"][0] for click in profiles[1].clicks()) == list(range(40))


def test_only_the_owner_can_read_it(tmp_path):
    earlier = os.umask(0)
    try:
        profile = Profile(tmp_path / "profile", create=True)
        profile.record_query("tea")
    finally:
        os.umask(earlier)
    paths = [profile.folder, *profile.folder.iterdir()]
    assert len(paths) == 4 and not any(path.stat().st_mode & 0o077 for path in paths)


def test_kill_9_in_the_middle_of_an_import(tmp_path):
    total = 12_000
    write(
        tmp_path, {"all.mbox": mbox(*(b"Message-ID: <%d@x>\n\nword%d tea\n" % (n, n) for n in range(total)))}
    )
    profile = Profile(tmp_path / "profile", create=True)
    profile.like({"doc": "earlier", "title": "Earlier"})
    revision = profile.revision
    command = [
        sys.executable,
        "-m",
        "clickwise",
        "profile",
        "add",
        tmp_path / "all.mbox",
        "--profile",
        profile.folder,
    ]
    with subprocess.Popen(command) as process:
        while profile.revision == revision and process.poll() is None:
            time.sleep(0.002)
        process.send_signal(signal.SIGSTOP)
        profile.close()
        process.kill()
    with Profile(profile.folder) as profile:
        saved = len(profile.load()) - 1
        assert 0 < saved < total and profile.ratings() == {"earlier": 1}
        report = profile.add()
        assert (report.added, report.unchanged) == (total - saved, saved)
        assert terms(profile) == {"earlier", "tea", *(f"word{n}" for n in range(total))}
        assert profile._store.rows("PRAGMA integrity_check") == [("ok",)]


def test_a_full_disk_is_a_clear_error_and_loses_nothing(tmp_path):
    profile = Profile(tmp_path, create=True)
    profile.record_query("tea")
    profile._store.rows("PRAGMA max_page_count = 1")
    with pytest.raises(ClickwiseError, match="disk has room"):
        profile.add_documents({"doc": str(n), "text": f"word{n}"} for n in range(500))
    assert titles(profile) == ["tea"]


def test_refusals(tmp_path):
    write(tmp_path, {"mine/letter.txt": "x", "damaged/profile.sqlite": "x" * 2000})
    Profile(tmp_path / "new", create=True, language="german").close()
    mode = (tmp_path / "mine").stat().st_mode
    for name, options, why in [
        ("absent", {}, "no profile"),
        ("mine", {"create": True}, "not a profile"),
        ("damaged", {}, "add your sources again"),
        ("new", {"language": "french"}, "stemmed as german"),
    ]:
        with pytest.raises(ClickwiseError, match=why):
            Profile(tmp_path / name, **options)
    assert (tmp_path / "mine").stat().st_mode == mode
    with closing(sqlite3.connect(tmp_path / "new/profile.sqlite")) as db:
        db.execute("PRAGMA user_version = 99")
    with pytest.raises(ClickwiseError, match="newer clickwise"):
        Profile(tmp_path / "new")


def test_the_first_format_opens(tmp_path):
    profile = Profile(
        shutil.copytree(Path(__file__).parents[1] / "formats" / "profile-1", tmp_path / "profile")
    )
    data = profile.load()
    assert rows(data)[0] == {"copper": 2, "kettl": 2, "stove": 1}
    assert data.phrases[0, phrase_ids(data.analyzer.terms("copper kettles"))[0]] == 1
    assert (profile.ratings(), profile.site_rules()) == ({"tea": 1}, {"spam.example": "block"})
    assert (profile.clicks()[0]["query"], profile.setting("strength")) == ("kettle", 1.5)
    assert profile.add_documents([{"doc": "https://forgotten.example/"}]).skipped == {"forgotten": 1}


def test_commands(tmp_path, cli, monkeypatch):
    monkeypatch.setenv("CLICKWISE_PROFILE", str(tmp_path / "profile"))
    monkeypatch.setenv("HOME", str(tmp_path))
    notes = write(tmp_path / "notes", {"a.md": "# Tea\x1b[2J\nleaves", "b.pdf": "no"})
    for args in (["list"], ["add"], ["add", tmp_path / "absent"], ["add", "--browser", "firefox"]):
        assert cli("profile", *args).code == 2
    assert not Profile.exists()
    assert cli("profile", "add", notes / "b.pdf").code == 2
    (browser := tmp_path / ".mozilla/firefox/x.default").mkdir(parents=True)
    firefox(browser / "places.sqlite", ("https://example.org/", "Example")).close()
    added = cli("profile", "add", notes, "--browser", "firefox", "--json")
    assert (added.json["added"], added.json["found"]["visits"]) == (2, 1) and "b.pdf" in added.err
    assert (
        cli("profile", "like", "https://example.org").code
        == cli("profile", "site", "a.example", "lower").code
        == 0
    )
    assert (cli("profile", "strength", "3").code, cli("profile", "strength", "0.5").code) == (2, 0)
    listed = cli("profile", "list", "--match", "EXAMPLE", "--json").json
    assert listed["strength"] == 0.5
    assert (listed["documents"], len(listed["sources"]), listed["site_rules"]) == (
        3,
        3,
        {"a.example": "lower"},
    )
    assert [(item["kind"], item["title"]) for item in listed["items"]] == [
        ("like", "Example"),
        ("page", "Example"),
    ]
    assert "\x1b" not in cli("profile", "list", "--documents").out
    assert cli("profile", "forget").code == cli("profile", "forget", "--all", "--site", "a.example").code == 2
    assert cli("profile", "forget", notes, "--source", notes).code == 2
    assert cli("profile", "forget", notes, "--json").json["documents"] == 1
    assert "--undo" in cli("profile", "add", notes).err
    assert cli("profile", "forget", "--source", notes, "--undo").code == 0
    assert cli("profile", "add", notes, "--json").json["added"] == 1


def test_a_table_keeps_its_column_mapping_for_later_updates(cli, tmp_path):
    table, me = tmp_path / "read.csv", ("--profile", tmp_path / "me", "--json")
    table.write_text("ref,prose\n1,Green tea\n")
    assert (
        cli("profile", "add", table, "--column", "doc=ref", "--column", "text=prose", *me).json["added"] == 1
    )
    table.write_text("ref,prose\n1,Green tea\n2,Lentil soup\n")
    assert cli("profile", "add", *me).json["documents"] == 2
