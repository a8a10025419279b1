"""The built wheel, installed in a fresh environment outside the checkout, as a user would have it."""

import json
import os
import subprocess
import sys
import venv

import pytest

from tests.test_docs import BLOCK, ROOT

pytestmark = pytest.mark.slow


class Installation:
    def __init__(self, folder):
        venv.create(folder / "venv", symlinks=True)
        self.folder, self.python = folder, folder / "venv" / "bin" / "python"
        self.run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
        (self.wheel,) = folder.glob("*.whl")

    def install(self, *requirements):
        pip = [sys.executable, "-m", "pip", "--python", self.python, "install", "--quiet", "--no-compile"]
        self.run(*pip, "--constraint", ROOT / "constraints.txt", *requirements)

    def run(self, *command, code=0, cwd=None, **settings):
        env = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
        env |= {"PATH": f"{self.python.parent}{os.pathsep}{env['PATH']}", **settings}
        finished = subprocess.run(command, cwd=cwd or self.folder, env=env, capture_output=True, text=True)
        assert finished.returncode == code, f"{command}\n{finished.stdout}\n{finished.stderr}"
        return finished


def script_of(page):
    """A page's examples as one Python program."""
    shell = "import subprocess; subprocess.run(['bash', '-euo', 'pipefail', '-c', {!r}], check=True)"
    blocks = BLOCK.findall(page.read_text())
    return "\n".join(code if language == "python" else shell.format(code) for language, code in blocks)


def test_the_wheel_learns_without_extras_and_runs_the_tutorials_with_them(tmp_path):
    user = Installation(tmp_path)
    user.install(user.wheel)
    assert str(tmp_path) in user.run("python", "-c", "import clickwise; print(clickwise.__file__)").stdout
    user.run("clickwise", "simulate", "-o", "clicks.csv", "--pages", "3000", "--queries", "20")
    assert (
        json.loads(user.run("clickwise", "learn", "clicks.csv", "-o", "out", "--json").stdout)["pages"]
        == 3000
    )
    assert "<svg" in (tmp_path / "out" / "report.html").read_text()
    assert "'server' extra" in user.run("clickwise", "serve", "--model", "out", code=2).stderr

    user.install(f"{user.wheel}[personal,server]", "pandas")
    tutorials = sorted((ROOT / "docs").glob("tutorial-*.md"))
    assert tutorials
    for page in tutorials:
        (home := tmp_path / page.stem).mkdir()
        (home / "steps.py").write_text(script_of(page))
        user.run("python", "steps.py", cwd=home, HOME=str(home), XDG_DATA_HOME=str(home))
