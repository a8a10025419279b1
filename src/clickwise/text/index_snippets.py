"""The passage of a text that best shows why it was found."""

import re
from collections.abc import Mapping

from clickwise.text.analysis import Analyzer

SEARCHED_CHARS = 50_000
_SENTENCE_ENDS = ".!?。！？"
# Up to 70 characters: to the end of a sentence if one is near, else to a space, else anywhere.
_PIECE = re.compile(r"[^.!?。！？]{1,69}[.!?。！？]+[\"'”’)]?|.{1,70}(?= |$)|.{1,70}")


def best_snippet(text: str, weights: Mapping[str, float], analyzer: Analyzer, chars: int = 240) -> str:
    """About `chars` characters of plain text that hold the heaviest set of distinct terms.

    The earliest such passage wins, and the start of the text stands in when no term is found.
    """
    text = " ".join(text[:SEARCHED_CHARS].split())
    if len(text) <= chars:
        return text
    pieces = _PIECE.findall(text)
    found = [weights.keys() & analyzer.terms(piece) for piece in pieces]
    best, best_weight = 0, 0.0
    for index in (index for index, terms in enumerate(found) if terms):
        # A match in the middle of a sentence reads better with the words that lead up to it.
        leads_in = index > 0 and not _ends_sentence(pieces[index - 1])
        start = index - 1 if leads_in and len(pieces[index - 1] + pieces[index]) <= chars else index
        terms = set().union(*found[start : _window_end(pieces, start, chars)])
        weight = sum(weights[term] for term in sorted(terms))
        if weight > best_weight:
            best, best_weight = start, weight
    end = _window_end(pieces, best, chars)
    before = "… " if best > 0 and not _ends_sentence(pieces[best - 1]) else ""
    after = " …" if end < len(pieces) and not _ends_sentence(pieces[end - 1]) else ""
    return before + "".join(pieces[best:end]).strip() + after


def _ends_sentence(piece: str) -> bool:
    return piece.rstrip("\"'”’)").endswith(tuple(_SENTENCE_ENDS))


def _window_end(pieces: list[str], start: int, chars: int) -> int:
    end, length = start + 1, len(pieces[start])
    while end < len(pieces) and length + len(pieces[end]) <= chars:
        length += len(pieces[end])
        end += 1
    return end
