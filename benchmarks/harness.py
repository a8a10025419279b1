"""What every benchmark shares: a result row, and ways to time a call or a command."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("CLICKWISE_DATA", ROOT.parent / "shared" / "data"))
# Generated inputs are kept here between runs.
CACHE = ROOT / ".cache" / "benchmarks"


@dataclass
class Result:
    job: str
    input: str
    seconds: float
    peak_mb: float | None = None
    baseline: str = ""
    baseline_seconds: float | None = None
    note: str = ""

    def markdown(self) -> str:
        ratio = f"{float(f'{self.baseline_seconds / self.seconds:.3g}'):,g}×" if self.baseline_seconds else ""
        baseline = f"{self.baseline}, {_duration(self.baseline_seconds)}" if self.baseline_seconds else ""
        memory = f"{self.peak_mb:,.0f} MB" if self.peak_mb else ""
        cells = [self.job, self.input, _duration(self.seconds), memory, baseline, ratio, self.note]
        return f"| {' | '.join(cells)} |"


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"


def best_time(call: Callable[[], object], repeats: int = 3) -> float:
    """The shortest wall time of several calls."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


# A child inherits its parent's peak memory, so a small process stands between the benchmark and the command.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


def time_process(command: Sequence[object]) -> tuple[float, float]:
    """Wall seconds and peak megabytes of a process."""
    measure = [sys.executable, "-c", _MEASURE, *map(str, command)]
    seconds, megabytes = subprocess.run(measure, check=True, stdout=subprocess.PIPE).stdout.split()
    return float(seconds), float(megabytes)


def time_command(*args: object) -> tuple[float, float]:
    """Wall seconds and peak megabytes of one clickwise command, start-up included."""
    return time_process([sys.executable, "-m", "clickwise", *args])
