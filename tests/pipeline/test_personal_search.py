import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import pytest

import clickwise
from clickwise.personal.profile import Profile
from tests.personal.people import JAGUAR, WILDLIFE

ONLY_WHEN_EXPANDED = {"url": "https://wild.example/ocelot", "title": "Rainforest cats: jaguar and ocelot"}
OFF_THE_QUERY = {"url": "https://wild.example/frogs", "title": "Frogs of the Amazon rainforest"}


@pytest.fixture
def searxng():
    """A stand-in on loopback that keeps every request whole."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
            asked = parse_qs(body or urlsplit(self.path).query)
            requests.append((asked["q"][0], self.requestline, sorted(self.headers.items()), body))
            hits = JAGUAR if asked["q"] == ["jaguar"] else [ONLY_WHEN_EXPANDED, OFF_THE_QUERY, JAGUAR[5]]
            hits = hits if asked.get("pageno", ["1"]) == ["1"] else []
            reply = json.dumps(
                {"results": [{"url": each["url"], "title": each["title"], "content": ""} for each in hits]}
            )
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(reply.encode())

        def do_POST(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"searxng+http://127.0.0.1:{server.server_port}", requests
        server.shutdown()


@pytest.fixture
def profile(tmp_path, monkeypatch):
    monkeypatch.setenv("CLICKWISE_PROFILE", str(tmp_path / "none"))
    monkeypatch.delenv("CLICKWISE_ENGINE", raising=False)
    on_the_query = [
        {"doc": f"n{n}", "text": f"A jaguar {did} the rainforest"}
        for n, did in enumerate(["roams", "crossed"])
    ]
    with Profile(tmp_path / "me", create=True) as profile:
        profile.add_documents([*WILDLIFE, *on_the_query])
        profile.set_site_rule("sport.example", "block")
    return tmp_path / "me"


def test_the_engine_receives_only_the_typed_query(searxng, profile, cli):
    url, requests = searxng
    plain = cli("search", "jaguar", "--engine", url, "--json").json
    without_profile = requests.copy()
    requests.clear()
    personal = cli("search", "jaguar", "--engine", url, "--profile", profile, "--json").json
    assert requests == without_profile
    assert {each[0] for each in requests} == {"jaguar"}
    assert [each["title"] for each in plain["results"]] == [each["title"] for each in JAGUAR]
    assert personal["results"][0]["title"] == JAGUAR[5]["title"]
    assert (personal["blocked"], personal["sent"]) == (1, ["jaguar"])
    assert all(sum(each["why"].values()) == pytest.approx(each["score"]) for each in personal["results"])


def test_expansion_shows_its_words_before_any_is_sent(searxng, profile):
    url, requests = searxng
    asked = []
    declined = clickwise.search(
        "jaguar", url, profile=profile, expand=lambda words: asked.append((words, len(requests)))
    )
    assert asked == [(["rainforest"], 0)]
    assert {each[0] for each in requests} == {"jaguar"} == set(declined.sent)

    found = clickwise.search("jaguar", url, profile=profile, expand=lambda _: True)
    assert {each[0] for each in requests} == {"jaguar", "jaguar rainforest"} == set(found.sent)
    assert OFF_THE_QUERY["url"] not in [each["url"] for each in found.results]
    assert sorted(found.table["title"]) == sorted([*declined.table["title"], ONLY_WHEN_EXPANDED["title"]])


def test_the_command_sends_no_words_where_nobody_can_agree(searxng, profile, cli):
    url, requests = searxng
    unasked = cli("search", "jaguar", "--engine", url, "--profile", profile, "--expand")
    assert "rainforest" in unasked.err
    assert {each[0] for each in requests} == {"jaguar"}
    agreed = cli("search", "jaguar", "--engine", url, "--profile", profile, "--expand", "--yes", "--json")
    assert agreed.json["sent"] == ["jaguar", "jaguar rainforest"]


def test_the_embedded_engine_with_ones_own_profile(tmp_path, profile, cli, monkeypatch):
    import polars as pl

    clickwise.build_index(
        pl.DataFrame([*JAGUAR, {"doc": "bell", "title": "Jaguar \x1b[2J\x07", "url": None}]),
        tmp_path / "index",
    )
    monkeypatch.setenv("CLICKWISE_PROFILE", str(profile))
    monkeypatch.setenv("CLICKWISE_ENGINE", str(tmp_path / "index"))
    personal = cli("search", "jaguar").out
    assert "Why: Shares" in personal
    assert "\x1b" not in personal
    assert "Why:" not in cli("search", "jaguar", "--no-profile").out
    assert cli("search", "jaguar", "--axis", "blend=1", "-n", 1, "--json").json["results"][0]["doc"] in (
        "cat",
        "habitat",
    )
    whole = ("--axis", "corpus=collection", "--axis", "matching=world", "--axis", "blend=1")
    assert cli("search", "jaguar", *whole, "--json").json["results"][0]["doc"] == "cat"
    assert cli("search", "zeppelin", "--json").json["results"] == []


@pytest.mark.parametrize(
    ("flags", "fix"),
    [
        ([], "--engine"),
        (["--engine", ".", "--expand"], "profile add"),
        (["--engine", ".", "--profile", "missing"], "missing"),
    ],
)
def test_bad_use_names_the_fix(profile, cli, flags, fix):
    done = cli("search", "jaguar", *flags)
    assert done.code == 2
    assert fix in done.err
