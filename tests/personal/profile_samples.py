"""Small invented sources, and ways to look inside a profile."""

import sqlite3
from datetime import datetime
from email.message import EmailMessage


def write(folder, files):
    for name, content in files.items():
        (path := folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    return folder


def firefox(path, *visits):
    """Add (url, title, local time) visits to a history, and return the connection, still locked."""
    db = sqlite3.connect(path, isolation_level=None)
    db.executescript(
        """PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL; PRAGMA synchronous = OFF;
        CREATE TABLE IF NOT EXISTS moz_places (id INTEGER PRIMARY KEY, url UNIQUE, title, hidden DEFAULT 0);
        CREATE TABLE IF NOT EXISTS moz_historyvisits (place_id, visit_date, visit_type DEFAULT 1)"""
    )
    for each in visits:
        visit(db, *each)
    return db


def visit(db, url, title, time="2026-03-01"):
    db.execute("INSERT OR IGNORE INTO moz_places (url, title) VALUES (?, ?)", [url, title])
    microseconds = int(datetime.fromisoformat(time).timestamp() * 1e6)
    db.execute(
        "INSERT INTO moz_historyvisits SELECT id, ?, 1 FROM moz_places WHERE url = ?", [microseconds, url]
    )


def message(subject, body, subtype="plain", **headers):
    mail = EmailMessage()
    mail["Subject"] = subject
    for name, value in headers.items():
        mail[name.replace("_", "-")] = value
    mail.set_content(body, subtype=subtype)
    return mail


def mbox(*messages):
    return b"".join(b"From ann@example.org Sun Mar  1 10:00:00 2026\n%b\n" % bytes(each) for each in messages)


def titles(profile):
    return sorted(profile.documents()["title"])


def terms(profile):
    data = profile.load()
    return {data.terms[column] for column in data.counts.indices}


def on_disk(profile):
    return b"".join(path.read_bytes() for path in profile.folder.rglob("*") if path.is_file()).lower()
