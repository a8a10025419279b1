"""Everything that can be said about a service. Importing this module loads nothing heavy."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from clickwise.engines.base import is_loopback
from clickwise.errors import InputError

MIN_TOKEN_CHARS = 16
MODEL_FILE = "model.clickwise"


@dataclass(frozen=True)
class Settings:
    """The keywords of `serve`. Each is also a flag of the command."""

    model: str | Path | None = None
    """A model file or `learn`'s folder, watched for changes. By default `learned/` in the store."""
    engine: str | Path | None = None
    engine_config: str | Path | Mapping[str, Any] | None = None
    engine_timeout: float = 5.0
    depth: int = 50
    """How many of the engine's results /search re-ranks."""
    store: str | Path = "clickwise-store"
    keep_days: float | None = None
    profile: str | Path | None = None
    host: str = "127.0.0.1"
    port: int = 8000
    token: str | None = field(default=None, repr=False)
    allow_hosts: Sequence[str] = ()
    allow_origins: Sequence[str] = ()
    """Sites whose pages may send clicks and impressions, and nothing else."""
    flips: float = 0.0
    shuffle: float = 0.0
    shuffle_depth: int = 4
    interleave: float = 0.0
    rival: str | Path | None = None
    """The model to interleave with. By default the engine's order."""
    seed: int | None = None
    simulated: bool = False
    """The site is a simulated one: its clock goes on from the end of the model's log."""
    examples: Sequence[str] = ()
    """Queries that the empty search page offers."""

    def __post_init__(self) -> None:
        shares = (self.flips, self.shuffle, self.interleave)
        if not (all(share >= 0 for share in shares) and sum(shares) <= 1 + 1e-9):
            raise InputError(
                "--flips, --shuffle and --interleave are shares of the pages: each from 0, and at most 1 "
                "together. For 5%, give 0.05."
            )
        if self.rival and not self.interleave:
            raise InputError("--rival needs --interleave SHARE, such as --interleave 0.1.")
        bounds = {
            "port": (0, 65_535), "depth": (1, 1_000), "shuffle_depth": (2, 1_000),
            "engine_timeout": (0.001, 600), "keep_days": (0.001, 36_500),
        }  # fmt: skip
        for name, (low, high) in bounds.items():
            value = getattr(self, name)
            if value is not None and not low <= value <= high:
                raise InputError(f"--{name.replace('_', '-')} must be from {low} to {high:,}, not {value}.")
        self._check_access()

    def _check_access(self) -> None:
        how = "Set CLICKWISE_TOKEN to a long random text, such as the output of `openssl rand -hex 24`."
        if self.token is None and not is_loopback(self.host):
            raise InputError(
                f"Listening on {self.host!r} opens the service to others, so it needs a token. {how}"
            )
        if self.token is None and not all(map(is_loopback, self.allow_hosts)):
            raise InputError(f"--allow-host opens the service to others, so it needs a token. {how}")
        if self.token is not None and len(self.token) < MIN_TOKEN_CHARS:
            raise InputError(f"The token must have at least {MIN_TOKEN_CHARS} characters. {how}")
        for origin in self.allow_origins:
            if origin_of(origin) != origin.lower().rstrip("/") or "*" in origin:
                raise InputError(
                    f"--allow-origin takes a site with no path, such as https://a.example, not {origin!r}."
                )

    @property
    def watched_model(self) -> Path:
        return model_file(self.model or Path(self.store, "learned", MODEL_FILE))


def model_file(path: str | Path) -> Path:
    """A model's file, given it or `learn`'s folder."""
    path = Path(path).absolute()
    return path / MODEL_FILE if path.is_dir() else path


def origin_of(url: str) -> str | None:
    """The scheme and host of a web address. Anything else, such as `javascript:`, has none."""
    try:
        parts = urlsplit(url)
    except ValueError:
        return None
    is_web = parts.scheme in ("http", "https") and parts.netloc
    return f"{parts.scheme}://{parts.netloc}".lower() if is_web else None
