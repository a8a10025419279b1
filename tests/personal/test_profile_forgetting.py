import pytest

from clickwise import Profile
from clickwise.errors import InputError
from clickwise.personal.profile_store import ProfileStore
from tests.personal.profile_samples import firefox, mbox, message, on_disk, titles, write


@pytest.fixture
def profile(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(
        tmp_path / "notes",
        {"keep.txt": "tea", "zebra diary/zebra.txt": "zebra " * 3000, "zebras.md": "# Z\nkudu"},
    )
    write(
        tmp_path, {"in.mbox": mbox(message("Okapi", "okapi", Message_ID="<okapi@x>"), message("Mail", "tea"))}
    )
    firefox(
        tmp_path / "places.sqlite",
        ("https://www.quagga.example/a", "Quagga one", "2026-01-05"),
        ("https://forum.quagga.example/b", "Quagga two", "2026-02-05"),
        ("https://quagga.example/search?q=quagga+stripes", "Search", "2026-02-06"),
        ("https://notquag.example/", "Other", "2026-01-05"),
        ("https://notquag.example/", "Other", "2026-02-28T23:59"),
        ("https://notquag.example/", "Other", "2026-03-01"),
    ).close()
    with Profile(tmp_path / "profile", create=True) as opened:
        opened.add_documents({"doc": str(n), "text": f"filler{n} words"} for n in range(300))
        opened.add("notes", "in.mbox", "places.sqlite")
        yield opened


@pytest.mark.parametrize(
    ("selection", "gone", "word"),
    [
        ({"source": "notes"}, {"keep", "zebra", "Z"}, b"zebra"),
        ({"source": "notes/zebra diary/"}, {"zebra"}, b"diary"),
        ({"source": "in.mbox"}, {"Okapi", "Mail"}, b"mbox"),
        ({"site": "https://QUAGGA.example/x"}, {"Quagga one", "Quagga two", "quagga stripes"}, b"quagga"),
        ({"doc": "notes/zebras.md"}, {"Z"}, b"kudu"),
        ({"doc": "<okapi@x>"}, {"Okapi"}, b"okapi"),
        ({"doc": "http://forum.quagga.example/b/#top"}, {"Quagga two"}, b"forum"),
        ({"doc": "forum.quagga.example/b"}, {"Quagga two"}, b"forum"),
        ({"doc": "Quagga  Stripes"}, {"quagga stripes"}, b"stripe"),
        ({"since": "2026-02-01", "before": "2026-03-01"}, {"Quagga two", "quagga stripes"}, b"forum"),
        ({"site": "quagga.example", "before": "2026-02-01"}, {"Quagga one"}, b"www.quagga"),
    ],
)
def test_forgotten_things_leave_the_disk_and_stay_out(profile, tmp_path, selection, gone, word):
    before = titles(profile)
    assert word in on_disk(profile)
    with Profile(profile.folder) as reader:
        reader.load()
        assert profile.forget(**selection).documents == len(gone)
        assert word not in on_disk(profile)
        assert len(reader.load()) == len(before) - len(gone)
    for path in tmp_path.rglob("*"):
        if "profile" not in path.parts:
            path.touch()
    report = profile.add("notes", "in.mbox", "places.sqlite")
    assert report.added == 0 and report.skipped["forgotten"]
    assert titles(profile) == [title for title in before if title not in gone] and word not in on_disk(
        profile
    )
    assert profile.unforget(**selection) and not profile.unforget(**selection)
    profile.add("notes", "in.mbox", "places.sqlite")
    assert titles(profile) == before


def test_dates_take_single_visits_and_leave_the_future_alone(profile):
    def visits():
        return profile.documents("notquag")["visits"].item()

    assert (profile.forget(since="2026-02-01", before="2026-03-01").visits, visits()) == (1, 2)
    firefox("places.sqlite", ("https://notquag.example/", "Other", "2026-04-01")).close()
    profile.add()
    assert visits() == 3
    profile.forget(since="2026-01-01")
    profile.record_query("later")
    assert "later" in titles(profile)


def test_feedback_and_what_was_learned_go_too(profile):
    result = {"doc": "7", "url": "https://quagga.example/c", "title": "Clicked"}
    profile.record_click("stripes", result)
    profile.record_click("tea", {"doc": "8"}, detail={"shown": [result]})
    profile.like(result)
    profile.set_site_rule("forum.quagga.example", "raise")
    profile.set_setting("weights", {"quagga": 1}, learned=True)
    profile.set_setting("strength", 2)
    assert profile.forget(site="quagga.example").site_rules == 1
    profile.record_click("stripes", result)
    assert b"quagga" not in on_disk(profile)
    assert ([click["doc"] for click in profile.clicks()], profile.ratings()) == (["8"], {})
    assert (profile.setting("weights"), profile.setting("strength")) == (None, 2)
    assert profile.forget(source="clicks").documents == 1
    profile.record_click("tea", {"doc": "9"})
    assert len(profile.clicks()) == 1


def test_an_interrupted_erasure_is_finished_on_opening(profile, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(ProfileStore, "scrub", lambda _: None)
        profile.forget(doc="<okapi@x>")
    assert b"okapi" in on_disk(profile)
    Profile(profile.folder).close()
    assert b"okapi" not in on_disk(profile)


def test_forgetting_everything(profile):
    profile.forget(site="quagga.example")
    assert profile.forget_everything().documents == 306
    assert not any(word in on_disk(profile) for word in (b"zebra", b"filler", b"mbox"))
    assert profile.add("places.sqlite").added == 1


@pytest.mark.parametrize(
    "selection",
    [
        {},
        {"source": ""},
        {"site": "two words"},
        {"since": "03/04/2026"},
        {"since": "2026-03-02", "before": "2026-03-01"},
    ],
)
def test_an_unclear_request_erases_nothing(profile, selection):
    with pytest.raises(InputError):
        profile.forget(**selection)
    assert len(profile.load()) == 309
