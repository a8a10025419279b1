"""The search page and the paste-in script, in a real browser."""

import os
import shutil
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from clickwise import Profile

pytestmark = pytest.mark.slow
playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        flags = ["--disable-background-networking", "--no-sandbox"]
        yield driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags)


@pytest.fixture
def tab(browser):
    """A tab that records its errors, and answers in place of every site that is not on loopback."""
    with browser.new_context() as context:
        tab = context.new_page()
        tab.errors, tab.elsewhere = [], []

        def stand_in(route):
            tab.elsewhere.append(route.request)
            route.fulfill(content_type="text/html", body="<title>Result</title>")

        context.route(lambda url: not url.startswith("http://127.0.0.1:"), stand_in)
        tab.on("pageerror", lambda error: tab.errors.append(error))
        tab.on("console", lambda line: "Content Security" in line.text and tab.errors.append(line.text))
        yield tab
        assert not tab.errors


def shown(tab):
    return tab.locator(".result").evaluate_all("items => items.map(item => item.dataset.doc)")


def test_search_open_and_come_back_by_keyboard(start, index, scored_by, tab):
    scored_by(np.arange)
    client = start(engine=index, depth=20)
    tab.goto(client.url)
    tab.locator("#q").press_sequentially("tea\n")
    expect(tab.locator(".result")).to_have_count(10)
    expect(tab.locator(".moved").first).to_have_text("↑19")
    before = shown(tab)
    for key in "jjw":
        tab.keyboard.press(key)
    expect(tab.locator(".why:visible")).to_contain_text("Number 2; the engine had it at 19")
    assert not tab.elsewhere
    tab.keyboard.press("Enter")
    expect(tab).to_have_title("Result")
    assert "referer" not in tab.elsewhere[0].headers
    tab.go_back()
    expect(tab.locator(".result")).to_have_count(10)
    client.wait_until(lambda: tab.wait_for_timeout(10) or "dwell" in client.rows().columns)
    rows = client.rows()
    assert shown(tab) == before == rows["doc"].to_list()
    assert rows.filter(click=1)["position"].to_list() == [2]
    tab.get_by_text("More results").click()
    expect(tab.locator(".result")).to_have_count(20)
    assert len(set(shown(tab))) == 20


def test_likes_the_slider_and_the_side_by_side_view_on_a_phone(start, index, tab):
    client = start(engine=index)
    tab.set_viewport_size({"width": 360, "height": 700})
    tab.goto(f"{client.url}/?q=tea")
    like = tab.get_by_label("Like", exact=True).nth(4)
    like.click()
    expect(like).to_have_attribute("aria-pressed", "true")
    engine_order = shown(tab)
    tab.reload()
    expect(tab.locator(".result").first).to_have_attribute("data-doc", engine_order[4])
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    tab.get_by_label("Side by side").check()
    expect(tab.locator("#links path")).to_have_count(10)
    assert tab.evaluate("document.documentElement.scrollWidth") == 360
    tab.locator("[name=personal]").fill("0")
    expect(tab.locator(".result").first).to_have_attribute("data-doc", engine_order[0])
    assert "personal=0" in tab.url


def test_the_personal_slider_starts_at_the_profiles_strength(start, index, tab, tmp_path):
    with Profile(tmp_path / "profile", create=True) as profile:
        profile.like({"doc": "d5", "title": "Tea number 5", "text": "green leaves"})
        profile.set_strength(0.5)
    tab.goto(f"{start(engine=index, profile=tmp_path / 'profile').url}/?q=tea")
    expect(tab.locator(".result")).to_have_count(10)
    expect(tab.locator("[name=personal]")).to_have_value("0.5")
    with tab.expect_request(lambda request: "personal=1" in request.url):
        tab.locator("[name=personal]").fill("1")


def test_the_demo_opens_on_a_story_that_freshness_lifts(tab, tmp_path):
    command = [sys.executable, "-m", "clickwise", "demo", "--serve", "--port", "0", "-o", tmp_path / "out"]
    (scratch := tmp_path / "scratch").mkdir()
    env = os.environ | {"BROWSER": "true", "TMPDIR": str(scratch)}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=env) as process:
        try:
            tab.goto(next(line for line in process.stderr if "Serving on" in line).split()[2].rstrip("."))
            expect(tab.locator(".tag")).to_have_text("Simulated site")
            tab.locator("#examples a").first.click()
            expect(tab.locator(".result.up .reason", has_text="Fresher").first).to_be_visible()
            tab.locator("[name=freshness]").fill("0")
            expect(tab.locator(".reason", has_text="Fresher")).to_have_count(0)
            expect(tab.locator(".result")).to_have_count(10)
        finally:
            process.terminate()
    assert not list(scratch.glob("clickwise-*"))


def test_markup_in_results_stays_text(start, index, tab):
    tab.goto(f"{start(engine=index).url}/?q=markup")
    tab.locator(".result .title").click()
    expect(tab.locator(".result .title")).to_contain_text("<img src=x")
    expect(tab.locator(".result .text")).to_contain_text("<script>")
    assert tab.title() != "run" and tab.locator(".result :is(a, img, script)").count() == 0


@pytest.mark.parametrize("allowed", [True, False])
def test_the_script_sends_clicks_from_an_allowed_site_only(start, tab, tmp_path, allowed):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as shop:
        threading.Thread(target=shop.serve_forever, daemon=True).start()
        origin = f"http://127.0.0.1:{shop.server_port}"
        client = start(allow_origins=[origin] if allowed else [])
        (tmp_path / "index.html").write_text(
            f'<ol data-page="{client.rerank("ab")["page"]}"><li data-doc="b">'
            '<a href="#b"><b>Kettle</b></a></ol>'
            f'<script src="{client.url}/clickwise.js"></script>'
        )
        tab.goto(origin)
        tab.get_by_text("Kettle").click()
        client.wait_until(lambda: tab.wait_for_timeout(10) or client.metric('requests_total{route="/click"'))
        shop.shutdown()
    assert client.rows()["click"].to_list() == [0, allowed]
