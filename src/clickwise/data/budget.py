"""How much memory a job may take."""

import re
from pathlib import Path

from clickwise.errors import InputError

_SHARE_OF_FREE = 0.6
_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*([kmgt])(?:(i)?b)?\s*", re.IGNORECASE)
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
LEAST_BYTES = 10**9


def memory_budget(stated: str | int | None) -> int:
    """Bytes, from a size such as `4GB` or `900MiB`. By default, a share of what is free."""
    if stated is None:
        return max(int(_SHARE_OF_FREE * _free_memory()), LEAST_BYTES)
    budget = stated if isinstance(stated, int) else parse_size(stated)
    if budget < LEAST_BYTES:
        raise InputError(f"--memory must be at least {LEAST_BYTES / 1e9:g}GB, not {stated}.")
    return budget


def parse_size(text: str) -> int:
    if not (size := _SIZE.fullmatch(text)):
        raise InputError(f"--memory takes a size with its unit, such as 4GB or 1500MB, not {text!r}.")
    return int(float(size[1]) * (1024 if size[3] else 1000) ** ("kmgt".index(size[2].lower()) + 1))


def _free_memory() -> int:
    import psutil

    # psutil reports the host's memory, even in a container that may use far less.
    limits = (path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.is_file())
    return min([psutil.virtual_memory().available, *(int(limit) for limit in limits if limit.isdigit())])
