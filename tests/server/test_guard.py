import pytest

TOKEN = "0123456789abcdef0123"
SHOP = "https://shop.example"


def test_other_sites_can_neither_read_nor_write(start):
    client = start()
    click = {"page": client.rerank()["page"], "doc": "a"}
    for headers in [
        {"host": "other.example"},
        {"host": "127.0.0.1.other.example:8000"},
        {"host": "["},
        {"origin": "https://other.example"},
        {"origin": "null"},
        {"origin": "http://127.0.0.1:1"},
        {"sec-fetch-site": "cross-site"},
        {"sec-fetch-site": "same-site"},
        {"referer": "http://other.example/page"},
    ]:
        for reply in (
            client.post("/click", json=click, headers=headers),
            client.get("/search", headers=headers),
        ):
            assert reply.status_code == 403 and "access-control-allow-origin" not in reply.headers, headers
    assert client.rows()["click"].sum() == 0
    assert client.post("/click", json=click, headers={"origin": client.url}).status_code == 200
    assert client.get("/health", headers={"host": "[::1]:80"}).status_code == 200


def test_other_sites_may_link_to_the_page_but_not_frame_it(start):
    client = start()
    page = client.get(
        "/?q=%22%3E%3Cb%3E", headers={"sec-fetch-site": "cross-site", "sec-fetch-dest": "document"}
    )
    assert page.status_code == 200 and '"><b>' not in page.text
    assert "frame-ancestors 'none'" in page.headers["content-security-policy"]
    assert (
        client.get("/", headers={"sec-fetch-site": "cross-site", "sec-fetch-dest": "iframe"}).status_code
        == 403
    )
    assert f'template="{client.url}/?q={{searchTerms}}"' in client.get("/opensearch.xml").text


def test_a_token_guards_everything_but_the_bare_health(start):
    client = start(token=TOKEN)
    for path in ("/", "/metrics", "/model", "/openapi.json", "/search"):
        for authorization in ("", f"Bearer {TOKEN}x", "Basic A", "Bearer"):
            assert client.get(path, headers={"authorization": authorization}).status_code == 401
    assert client.get("/health").json() == {"status": "ok"}
    assert client.get("/", auth=("anyone", TOKEN)).status_code == 200
    assert "model" in client.get("/health", headers={"authorization": f"Bearer {TOKEN}"}).json()


def test_an_allowed_origin_may_send_events_and_nothing_else(start):
    client = start(token=TOKEN, allow_origins=[SHOP + "/"], allow_hosts=["rank.example"])
    page = client.post("/rerank", json={"candidates": ["a"]}, auth=("", TOKEN)).json()["page"]
    shop = {"origin": SHOP, "sec-fetch-site": "cross-site", "host": "rank.example"}
    for reply in (
        client.options("/click", headers=shop),
        client.post("/click", json={"page": page, "doc": "a"}, headers=shop),
    ):
        assert (reply.status_code, reply.headers["access-control-allow-origin"]) == (200, SHOP)
    for path in ("/rerank", "/vote", "/erase", "/model/rollback"):
        assert client.post(path, json={}, headers=shop).status_code == 403
    assert client.get("/health", headers={"host": "other.example"}).status_code == 403


@pytest.mark.parametrize(
    ("settings", "fix"),
    [
        ({"host": "0.0.0.0"}, "CLICKWISE_TOKEN"),
        ({"host": ""}, "CLICKWISE_TOKEN"),
        ({"allow_hosts": ["rank.example"]}, "CLICKWISE_TOKEN"),
        ({"token": ""}, "16 characters"),
        ({"allow_origins": ["*"]}, "one site|a site"),
        ({"flips": 5}, "0.05"),
        ({"flips": float("nan")}, "0.05"),
        ({"rival": "old.clickwise"}, "--interleave"),
    ],
)
def test_unsafe_or_wrong_settings_are_refused(settings, fix):
    from clickwise.errors import InputError
    from clickwise.server.settings import Settings

    with pytest.raises(InputError, match=fix):
        Settings(**settings)


def test_the_command_names_what_stops_it_from_starting(start, cli, tmp_path):
    taken = start().url.rpartition(":")[2]
    (tmp_path / "bad.clickwise").write_text("not a model")
    for flags, fix in [
        (["--port", taken], "--port"),
        (["--port", 0, "--model", tmp_path / "missing"], "no model"),
        (["--port", 0, "--model", tmp_path / "bad.clickwise"], "damaged"),
        (["--port", 0, "--engine", tmp_path / "missing"], "index"),
    ]:
        finished = cli("serve", "--store", tmp_path / "other", *flags)
        assert finished.code == 2 and fix in finished.err and "Still serving" not in finished.err
