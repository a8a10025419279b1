"""From a path to the files worth reading under it, and from each file to its records."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path

from clickwise.errors import InputError, LimitError
from clickwise.personal.profile_privacy import names_a_secret
from clickwise.personal.sources import bookmarks, browsers, files, mail, tables
from clickwise.personal.sources.base import (
    SECRET,
    AddReport,
    Record,
    Unchanged,
    Unit,
    digest,
    file_stamp,
    plausible_times,
    valid_text,
)
from clickwise.progress import track

OTHER_TYPE = "other type of file"
_SNIFFED = ("", ".sqlite", ".db", ".mbox", ".mbx", ".eml")
_TABLES = (".csv", ".tsv", ".jsonl", ".ndjson", ".json", ".parquet", ".xlsx", ".gz", ".zst", ".bz2", ".xz")
_PROGRAM_FOLDERS = ("node_modules", "__pycache__", "site-packages")
_HEAD_BYTES = 1024

Records = Iterable[Record | Unchanged]


class Walker:
    def __init__(
        self,
        report: AddReport,
        scratch: Callable[[], Path],
        *,
        hidden: bool = False,
        queries: bool = False,
        columns: Mapping[str, str] | None = None,
    ) -> None:
        self._report, self._scratch = report, scratch
        self._hidden, self._queries, self._columns = hidden, queries, columns

    def units(self, root: Path) -> Iterator[Unit]:
        """Only names and stamps are looked at here. A file is opened when its unit is read."""
        units: list[Unit] = []
        if reason := self._reason_to_skip(root.name, hidden_ok=True, is_folder=root.is_dir()):
            self._report.skipped[reason] += 1
        elif root.is_dir():
            folders = [str(root)]
            while folders:
                units += self._folder(folders.pop(), folders)
        else:
            units += self._file(str(root), named=True)
        return track(units, f"Reading {root.name}")

    def _folder(self, folder: str, later: list[str]) -> Iterator[Unit]:
        entries = self._entries(folder)
        names = {entry.name for entry in entries}
        is_maildir = {"cur", "new"} <= names
        if names.intersection(browsers.FILE_NAMES) and names & {
            "prefs.js",
            "Preferences",
            "LastSession.plist",
        }:
            # The rest of a browser's folder is caches, extensions and saved logins.
            entries = [entry for entry in entries if entry.name in browsers.FILE_NAMES]
        for entry in entries:
            is_folder = entry.is_dir(follow_symlinks=False)
            if is_maildir and entry.name in ("cur", "new"):
                yield from self._maildir(folder, entry.path)
            elif is_maildir and (entry.name == "tmp" or not is_folder):
                continue
            elif entry.is_symlink():
                self._report.skipped["symbolic link"] += 1
            # A Maildir's own folders have names like .Sent.
            elif reason := self._reason_to_skip(
                entry.name, self._hidden or (is_maildir and Path(entry, "cur").is_dir()), is_folder
            ):
                self._report.skipped[reason] += 1
            elif is_folder:
                later.append(entry.path)
            else:
                yield from self._file(entry.path, named=False)

    def _entries(self, folder: str) -> list[os.DirEntry[str]]:
        try:
            with os.scandir(folder) as entries:
                return sorted(entries, key=lambda entry: entry.name)
        except OSError as error:
            self._report.note_problem(folder, error)
            return []

    def _reason_to_skip(self, name: str, hidden_ok: bool, is_folder: bool) -> str | None:
        if name.startswith((".", "~$")) and not hidden_ok:
            return "hidden"
        if names_a_secret(name):
            return SECRET
        if mail.is_spam_folder(name) and (is_folder or _suffix(name) not in files.PARSERS):
            return mail.SPAM
        return "program files" if name in _PROGRAM_FOLDERS else None

    def _maildir(self, maildir: str, folder: str) -> Iterator[Unit]:
        for entry in self._entries(folder):
            # Reading a message moves it from new to cur and changes its flags, but not this part of its name.
            name, _, flags = entry.name.partition(":2,")
            if "T" in flags:
                self._report.skipped[mail.SPAM] += 1
            elif entry.is_file(follow_symlinks=False) and not name.startswith("."):
                yield Unit(valid_text(f"{maildir}{os.sep}{name}"), "mail", partial(self._message, entry.path))

    def _file(self, path: str, named: bool) -> Iterator[Unit]:
        name = path.rpartition(os.sep)[2]
        suffix = _suffix(name)
        if not (named or suffix in files.PARSERS or suffix in _SNIFFED or name in browsers.FILE_NAMES):
            self._report.skipped[OTHER_TYPE] += 1
            return
        try:
            status = os.stat(path)  # noqa: PTH116 (pathlib would double the time of a walk)
            stamp = file_stamp(status) if suffix in files.PARSERS else browsers.database_stamp(path)
        except OSError as error:
            self._report.note_problem(path, error)
            return
        if stat.S_ISREG(status.st_mode):
            if self._columns and named:
                stamp += str(sorted(self._columns.items()))
            read = partial(self._records, path, name, status, named)
            yield Unit(
                valid_text(path), stamp + "q" * self._queries + "n" * (named and suffix in _SNIFFED), read
            )
        elif named:
            self._report.note_problem(path, InputError("It is neither a file nor a folder."))
        else:
            self._report.skipped[OTHER_TYPE] += 1

    def _message(self, path: str, known: Mapping[str, str]) -> Records:
        with open(path, "rb") as file:  # noqa: PTH123
            return mail.message_records(file.read(mail.MAX_MESSAGE_BYTES), known, self._report)

    def _records(
        self, path: str, name: str, status: os.stat_result, named: bool, known: Mapping[str, str]
    ) -> Records:
        report, suffix = self._report, _suffix(name)
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            head = file.read(_HEAD_BYTES)

            def whole() -> bytes:
                if status.st_size > files.MAX_FILE_BYTES:
                    raise LimitError(f"It is larger than {files.MAX_FILE_BYTES // 10**6} MB.")
                return head + file.read()

            if not head:
                report.skipped["no text"] += 1
                return ()
            if self._queries:
                lines = files.decode(whole()).splitlines()
                return filter(None, (tables.query_record(line, ()) for line in lines))
            if b"netscape-bookmark-file" in head[:200].lower():
                return bookmarks.bookmark_records(bookmarks.exported_bookmarks(whole()), report)
            if suffix in files.PARSERS:
                return self._document(path, name, status, *files.PARSERS[suffix](whole()))
            if suffix == ".eml":
                return self._message(path, known)
            if mail.starts_mbox(head):
                return mail.mbox_records(path, known, report)
            if head.lstrip()[:1] == b"{" and b'"roots"' in head:
                return bookmarks.bookmark_records(bookmarks.chromium_bookmarks(whole()), report)
            if suffix == ".plist":
                return bookmarks.bookmark_records(bookmarks.safari_bookmarks(whole()), report)
        if head.startswith(b"SQLite format 3\0") and (
            named or name in browsers.FILE_NAMES or suffix == ".sqlite"
        ):
            if (records := browsers.history_records(path, self._scratch(), report)) is not None:
                return records
        elif named and suffix in _TABLES:
            return tables.table_records(path, self._columns)
        if named or suffix in (".mbox", ".mbx") or name in ("places.sqlite", "History.db"):
            raise InputError("It is not a document, a mailbox, a browser's history or bookmarks, or a table.")
        report.skipped[OTHER_TYPE] += 1
        return ()

    def _document(self, path: str, name: str, status: os.stat_result, title: str, text: str) -> Records:
        if not text.strip() and not title.strip():
            self._report.skipped["no text"] += 1
            return ()
        title = title.strip() or name.rpartition(".")[0]
        times = plausible_times([status.st_mtime])
        return [Record("", "file", valid_text(path), title, text, times=times, stamp=digest(title, text))]


def _suffix(name: str) -> str:
    stem, dot, suffix = name.lower().rpartition(".")
    return dot + suffix if stem else ""
