import io
import json
import os
import plistlib
from contextlib import closing

import docx
import pytest

from clickwise import Profile
from clickwise.personal import profile_download
from clickwise.personal.sources import files
from tests.personal.profile_samples import firefox, mbox, message, on_disk, terms, titles, visit, write


@pytest.fixture
def profile(tmp_path):
    with Profile(tmp_path / "profile", create=True) as opened:
        yield opened


def pdf(text):
    stream = f"BT /F1 12 Tf 20 20 Td ({text}) Tj ET"
    font = "<</Font<</F1<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>>>>>"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        f"<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Contents 4 0 R/Resources{font}>>",
        f"<</Length {len(stream)}>>\nstream\n{stream}\nendstream",
    ]
    body, table = "%PDF-1.4\n", "xref\n0 5\n0000000000 65535 f \n"
    for number, each in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{each}\nendobj\n"
    return f"{body}{table}trailer\n<</Root 1 0 R/Size 5>>\nstartxref\n{len(body)}\n%%EOF"


def test_every_kind_of_document_and_one_bad_file(profile, tmp_path):
    word = docx.Document()
    word.add_paragraph("walrus")
    word.add_table(1, 1).cell(0, 0).text = "otter"
    word.save(saved := io.BytesIO())
    folder = write(
        tmp_path / "notes",
        {
            "plain.TXT": "badger café",
            "wide.txt": "heron".encode("utf-16"),
            "old.txt": "Это старая заметка о книгах, написанная очень давно в другой кодировке.".encode(
                "cp1251"
            ),
            "deep/er/note.md": "# On ferrets\nSee [this](https://example.org/zebra).",
            "page.html": "<title>A page</title><script>var zebra</script><p>A gecko sat here.",
            "paper.pdf": pdf("pelican"),
            "letter.docx": saved.getvalue(),
            os.fsdecode(b"odd\xff.txt"): "ibis",
            "broken.pdf": "%PDF-1.4 no",
            "broken.docx": "no",
            "photo.jpg": b"\xff\xd8",
            "empty.txt": "",
        },
    )
    os.mkfifo(folder / "pipe.txt")
    (folder / "loop").symlink_to(folder)
    report = profile.add(folder)
    assert report.added == 8
    assert terms(profile) >= {
        "badger",
        "cafe",
        "heron",
        "книг",
        "ferret",
        "gecko",
        "pelican",
        "walrus",
        "otter",
        "ibi",
    }
    assert "zebra" not in terms(profile) and {"On ferrets", "A page", "plain"} <= set(titles(profile))
    assert sorted(report.problems) == [str(folder / "broken.docx"), str(folder / "broken.pdf")]
    assert report.skipped == {"other type of file": 2, "no text": 1, "symbolic link": 1}


def test_adding_again_reads_only_what_changed(profile, tmp_path, monkeypatch):
    folder = write(tmp_path / "notes", {"a.txt": "apple", "b.txt": "banana", "c.txt": "cherry"})
    profile.add(folder)
    read = []
    monkeypatch.setitem(files.PARSERS, ".txt", lambda data: read.append(data) or files.read_text(data))
    revision = profile.revision
    assert (profile.add(folder).unchanged, read, profile.revision) == (3, [], revision)
    (folder / "a.txt").unlink()
    report = profile.add(write(folder, {"b.txt": "blueberry", "d.txt": "date"}))
    assert (report.added, report.updated, report.removed, report.unchanged) == (1, 1, 1, 1)
    assert read == [b"blueberry", b"date"]
    assert b"appl" not in on_disk(profile) and b"banana" not in on_disk(profile)
    folder.rename(tmp_path / "unplugged")
    assert list(profile.add().problems) == [str(folder)] and len(profile.load()) == 3


def test_a_file_inside_two_sources_is_one_document(profile, tmp_path):
    folder = write(tmp_path / "notes", {"a.txt": "apple", "in/b.txt": "banana", "in/.c.txt": "cherry"})
    profile.add(folder)
    profile.add(folder / "in", hidden=True)
    assert profile.add().removed == 0
    assert profile.sources()["documents"].to_list() == [1, 2]
    (folder / "in/b.txt").unlink()
    profile.add(folder)
    assert titles(profile) == [".c", "a"]


def test_secrets_stay_out(profile, tmp_path):
    folder = write(
        tmp_path / "home",
        {
            ".diary.txt": "zebra1",
            ".config/notes.txt": "zebra2",
            "passwords.txt": "zebra3",
            "Credentials/bank.md": "zebra4",
            "server.txt": "-----BEGIN OPENSSH PRIVATE KEY-----\nzebra5",
            "todo.txt": "buy tea\npassword: zebra6\nhttps://example.org/?token=zebra7",
            "export.csv": "url,password\nx,zebra8",
            "node_modules/x/README.md": "zebra9",
            "browser/prefs.js": "",
            "browser/extension/notes.txt": "zebra10",
        },
    )
    firefox(
        folder / "browser/places.sqlite", ("https://me:zebra11@example.org/a?sid=zebra12#zebra13", "Tea")
    ).close()
    (folder / "link.txt").symlink_to(folder / ".diary.txt")
    report = profile.add(folder, folder / "passwords.txt")
    profile.record_click("pin: zebra14", {"doc": "https://example.org/b?token=zebra15", "title": "Pot"})
    assert titles(profile) == ["Pot", "Tea", "todo"] and b"zebra" not in on_disk(profile)
    assert report.skipped["keys or credentials"] == 4
    profile.add(folder, hidden=True)
    assert {term for term in terms(profile) if "zebra" in term} == {"zebra1", "zebra2"}


def test_mbox(profile, tmp_path):
    attached = message("Plans", "badger\nFrom here on\n> quoted zebra\n-- \nsigned zebra", Message_ID="<1@x>")
    attached.add_attachment("attached zebra", filename="a.txt")
    kept = [
        attached,
        message(
            "Grüße",
            "<style>zebra{}</style><p>ot<b>ter</b></p>",
            "html",
            Date="Sun, 1 Mar 2026 10:00:00 -0000",
        ),
        b"Subject: caf\xc3\xa9\nDate: soon\nContent-Type: text/plain; charset=nonsense\n\nheron\n",
    ]
    spam = [message("Win", "zebra", X_Spam_Flag="YES"), message("Win", "zebra", X_Gmail_Labels="Unread,Spam")]
    folder = write(
        tmp_path / "mail", {"Inbox": mbox(*kept, *spam, attached), "Junk": mbox(message("Win", "zebra"))}
    )
    report = profile.add(folder)
    assert titles(profile) == ["Grüße", "Plans", "café"]
    assert terms(profile) >= {"badger", "otter", "heron"} and b"zebra" not in on_disk(profile)
    assert report.skipped == {"spam or trash": 3, "duplicate": 1} and not report.problems
    assert profile.documents()["time"][0].isoformat() == "2026-03-01T10:00:00+00:00"
    attached["Status"] = "RO"
    report = profile.add(write(folder, {"Inbox": mbox(message("New", "ibis"), *kept[:2])}))
    assert (report.added, report.updated, report.removed, report.unchanged) == (1, 0, 1, 2)


def test_maildir(profile, tmp_path):
    names = [
        "new/1",
        "cur/2:2,S",
        ".Sent/cur/3:2,S",
        "cur/4:2,ST",
        "tmp/5",
        ".Junk/new/6",
        ".Junk/cur/7",
        ".Sent/new/8",
    ]
    folder = write(
        tmp_path / "Maildir", {name: bytes(message(f"m{n}", "tea")) for n, name in enumerate(names, 1)}
    )
    profile.add(folder)
    assert titles(profile) == ["m1", "m2", "m3", "m8"]
    (folder / "new/1").rename(folder / "cur/1:2,S")
    (folder / "cur/2:2,S").rename(folder / "cur/2:2,ST")
    report = profile.add()
    assert (report.added, report.removed, report.unchanged, report.found) == (0, 1, 3, {})


@pytest.mark.parametrize(
    ("name", "found", "kinds"),
    [
        ("firefox/places.sqlite", (40, 8, 63, 2), "page: 3, bookmark: 30, query: 2"),
        ("librewolf/places.sqlite", (13, 13, 1, 10), "page: 3, bookmark: 1, query: 5"),
        ("epic/History", (5, 7, 0, 0), "page: 5"),
        ("opera/History", (5, 6, 0, 0), "page: 2"),
        ("safari/History.db", (4, 5, 0, 0), "page: 3"),
        ("chromium-json/Bookmarks", (0, 0, 5, 0), "bookmark: 5"),
        ("netscape/firefox_nested.htm", (0, 0, 24, 0), "bookmark: 21"),
        ("netscape/chromium_nested.htm", (0, 0, 18, 0), "bookmark: 18"),
        ("netscape/safari_folded.htm", (0, 0, 3, 0), "bookmark: 3"),
    ],
)
def test_real_browser_files(profile, real_data, name, found, kinds):
    path = real_data / "browsers" / name
    beside = sorted(path.parent.iterdir())
    report = profile.add(path)
    assert tuple(report.found[what] for what in ("urls", "visits", "bookmarks", "searches")) == found
    assert profile.sources()["kinds"].to_list() == [kinds] and not report.problems
    years = profile.documents()["time"].dt.year()
    assert (
        years.null_count() == 3 if "safari_" in name else years.is_between(2005, 2023).all(ignore_nulls=False)
    )
    assert sorted(path.parent.iterdir()) == beside


def test_a_running_browser(profile, tmp_path):
    path = tmp_path / "places.sqlite"
    with closing(firefox(path, ("https://example.org/a", "Apples"))) as browser:
        assert profile.add(path).added == 1
        visit(browser, "https://example.org/a#more", "Apples", "2026-03-02")
        visit(browser, "https://search.example/search?q=Green+Tea&sid=1", "green tea - Search")
        report = profile.add(path)
    assert (report.added, report.updated) == (1, 1)
    assert profile.documents().select("kind", "doc", "visits").rows() == [
        ("page", "https://example.org/a", 2),
        ("query", "green tea", 1),
    ]
    assert not (profile.folder / "scratch").exists()


def test_bookmarks_queries_and_tables(profile, tmp_path):
    leaf = {"URLString": "https://example.org/s", "URIDictionary": {"title": "Safari"}}
    chromium = {
        "roots": {"bar": {"children": [{"type": "url", "url": "https://example.org/c", "name": "Chromium"}]}}
    }
    exported = (
        "<!DOCTYPE NETSCAPE-Bookmark-file-1><DL><p>"
        '<DT><A HREF="https://example.org/n" TAGS="heron">A &amp; B</A>'
        '<DD>otter<DT><H3>Folder</H3><DD>zebra<DT><A HREF="javascript:zebra()">Bookmarklet</A>'
    )
    contents = {"Bookmarks.plist": plistlib.dumps({"Children": [leaf]}), "Bookmarks": json.dumps(chromium)}
    profile.add(write(tmp_path / "marks", contents | {"export.html": exported}))
    write(tmp_path, {"asked.txt": "Green tea\n\ngreen  tea\nkettle\n", "read.csv": "doc,title\n1,Table"})
    profile.add(tmp_path / "asked.txt", queries=True)
    profile.add(tmp_path / "read.csv")
    assert titles(profile) == ["A & B", "Chromium", "Safari", "Table", "green tea", "kettle"]
    assert {"heron", "otter"} <= terms(profile) and "zebra" not in terms(profile)


def test_pages_are_downloaded_only_on_request(profile, tmp_path, mock_server, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    html = {"Content-Type": "text/html", "Set-Cookie": "id=1"}
    answers = {
        "/moved": (302, b"", {"Location": "/article", "Set-Cookie": "id=1"}),
        "/article": (200, b"<title>Herons</title><p>The heron waits by the water.</p>", html),
        "/trap": (302, b"", {"Location": "/logout"}),
        "/photo": (200, b"", {"Content-Type": "image/png"}),
    }
    site = mock_server(lambda request: answers.get(request.path, (404, b"")))
    paths = ["/moved?token=abc", "/trap", "/photo", "/gone", "/unsubscribe?list=1"]
    firefox(history := tmp_path / "places.sqlite", *((site.url + path, None) for path in paths)).close()
    profile.add(history)
    assert profile.add(download=True).skipped["not downloaded: private address"] == 4
    with monkeypatch.context() as patch:
        # As if the name had resolved to a public address when it was checked.
        patch.setattr(profile_download, "_addresses", lambda _: [])
        patch.setattr(profile_download, "getproxies", dict)
        assert profile.add(download=True).skipped["not downloaded: private address"] == 4
    assert not site.requests

    report = profile.add(download_private=True)
    assert (report.downloaded, report.problems) == (1, {f"{site.url}/gone": "The site answered 404."})
    assert {request.path for request in site.requests} == {*answers, "/gone"}
    assert not any(
        request.params or {"cookie", "referer"} & request.headers.keys() for request in site.requests
    )
    firefox(history, (site.url + paths[0], None, "2026-04-01")).close()
    assert profile.add(download_private=True).downloaded == 0
    assert "water" in terms(profile) and profile.documents().row(0, named=True)["visits"] == 2
