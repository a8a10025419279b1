import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from clickwise.cli.app import run

pytest_plugins = ["tests.servers"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

# Idle OpenMP threads spin by default, which starves the other test process.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


@pytest.fixture(scope="session")
def real_data():
    """The folder of public data sets. Tests that use it are skipped where it is absent."""
    folder = Path(os.environ.get("CLICKWISE_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the public data sets are not here")
    return folder


@dataclass
class Finished:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys):
    """Run a command in this process: `cli("inspect", path, "--json").json`."""

    def run_command(*args):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            run([str(arg) for arg in args])
        return Finished(exit_info.value.code or 0, *capsys.readouterr())

    return run_command
