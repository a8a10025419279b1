"""Run the benchmarks and print one Markdown table: `python -m benchmarks [NAME ...]`.

Each `bench_NAME.py` has a `run()` that yields `Result` rows.
"""

import importlib
import sys
from pathlib import Path

from benchmarks.harness import CACHE

names = sys.argv[1:] or [
    p.stem.removeprefix("bench_") for p in sorted(Path(__file__).parent.glob("bench_*.py"))
]
CACHE.mkdir(parents=True, exist_ok=True)
print(
    "| Job | Input | Time | Peak memory | Baseline | Speed against it | Note |\n|---|---|--:|--:|---|--:|---|"
)
for name in names:
    for result in importlib.import_module(f"benchmarks.bench_{name}").run():
        print(result.markdown(), flush=True)
