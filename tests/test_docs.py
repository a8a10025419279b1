"""Runs each page's `python` and `sh` examples, in order, in an empty folder."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

import clickwise
from clickwise.cli.app import build_app

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
SHELL_SYNTAX = re.compile(r"[|<>$;&*`]|^(?!clickwise |#|$)", re.MULTILINE)


def run_shell(code, cli):
    code = code.replace("\\\n", " ")
    if SHELL_SYNTAX.search(code):
        script = f'PATH={shlex.quote(str(Path(sys.executable).parent))}:"$PATH"\n{code}'
        finished = subprocess.run(["bash", "-euo", "pipefail", "-c", script], capture_output=True, text=True)
        assert finished.returncode == 0, f"{code}\n{finished.stderr}"
        return
    # Plain commands run in this process, which saves starting Python for each.
    for words in filter(None, (shlex.split(line, comments=True) for line in code.splitlines())):
        finished = cli(*words[1:])
        assert finished.code == 0, f"{words}\n{finished.err}"


# The slow tests run the tutorials from an installed wheel.
EXAMPLES = [page for page in PAGES if BLOCK.search(page.read_text()) and "tutorial" not in page.name]


@pytest.mark.parametrize("page", EXAMPLES, ids=lambda page: page.stem)
def test_examples_run(page, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    names = {"__name__": "__main__"}
    for language, code in BLOCK.findall(page.read_text()):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
        else:
            run_shell(code, cli)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_reference_lists_every_command_and_public_name():
    listed = set(re.findall(r"`(\w+)`", (ROOT / "docs" / "reference.md").read_text()))
    assert {*clickwise.__all__, *get_command(build_app()).commands} - listed == set()
    assert all(getattr(clickwise, name) for name in clickwise.__all__)
