"""The account of what became of every input row."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

EXAMPLES_PER_KIND = 3


@dataclass
class Audit:
    """`rows_read` always equals `rows_kept` plus the sum of `dropped`. Audits of batches add with `+`."""

    format: str = "table"
    rows_read: int = 0
    dropped: dict[str, int] = field(default_factory=dict)
    """Input rows left out, by reason."""
    noticed: dict[str, int] = field(default_factory=dict)
    """Oddities that were repaired or only observed, by kind."""
    examples: dict[str, list[str]] = field(default_factory=dict)
    """A few examples for each key of `dropped` and `noticed`. They hold places, never query text."""
    notes: list[str] = field(default_factory=list)
    """How the input was understood, in plain sentences."""
    warnings: list[str] = field(default_factory=list)
    """Those of the notes that limit what can be learned."""

    @property
    def rows_kept(self) -> int:
        return self.rows_read - sum(self.dropped.values())

    def note(self, sentence: str) -> None:
        if sentence not in self.notes:
            self.notes.append(sentence)

    def warn(self, sentence: str) -> None:
        if sentence not in self.warnings:
            self.warnings.append(sentence)
        self.note(sentence)

    def __add__(self, other: Audit) -> Audit:
        formats = [name for audit in (self, other) if audit.rows_read for name in audit.format.split(", ")]
        return Audit(
            format=", ".join(dict.fromkeys(formats)) or self.format,
            rows_read=self.rows_read + other.rows_read,
            dropped=dict(Counter(self.dropped) + Counter(other.dropped)),
            noticed=dict(Counter(self.noticed) + Counter(other.noticed)),
            examples={
                kind: (self.examples.get(kind, []) + other.examples.get(kind, []))[:EXAMPLES_PER_KIND]
                for kind in self.examples | other.examples
            },
            notes=list(dict.fromkeys(self.notes + other.notes)),
            warnings=list(dict.fromkeys(self.warnings + other.warnings)),
        )
