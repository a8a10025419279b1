"""Text to terms: the same words, stems and stop words for documents, queries and profiles.

A word's script picks its stemmer, so one analyzer serves a mixed collection. `language` settles only the
words in Latin letters. Scripts written without spaces become overlapping pairs of characters.
"""

from __future__ import annotations

import re
import threading
import unicodedata
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from itertools import islice
from typing import Any

import Stemmer

from clickwise.errors import check_choice

LANGUAGES = (*Stemmer.algorithms(), "none")
MAX_WORD_LENGTH = 64

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul. Korean has spaces, but glues particles to its words.
_UNSPACED = (
    "\u0e01-\u0e3a\u0e40-\u0e4e\u0e81-\u0ecd\u1000-\u103f\u1780-\u17d3\u3005\u3041-\u309a\u30a1-\u30fa"
    "\u30fc-\u30fe\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\uf900-\ufaff\uff66-\uff9f\U00020000-\U000323af"
)
_ANY_UNSPACED = re.compile(f"[{_UNSPACED}]")
_HAN = re.compile("[\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U000323af]")
_STEMMER_OF_SCRIPT = {
    "CYRILLIC": "russian",
    "GREEK": "greek",
    "ARABIC": "arabic",
    "DEVANAGARI": "hindi",
    "TAMIL": "tamil",
    "ARMENIAN": "armenian",
}
_DETECTABLE = (
    *("english", "german", "french", "spanish", "italian", "portuguese"),
    *("dutch", "swedish", "danish", "norwegian", "finnish", "hungarian"),
)
_ENGLISH_STOP_WORDS = frozenset(
    re.findall(
        r"\w+",
        """a about after all also am an and any are as at be because been before being between both but by
        could d did do does each for from had has have he her here him his how i if in into is it its ll m me
        more most my no nor not of on or other our re s she should so some such t than that the their them
        then there these they this those through to too ve very was we were what when where which while whom
        why will with would you your""",
    )
)
_ASCII_WORDS = {code: chr(code).lower() if chr(code).isalnum() else " " for code in range(128)}
_ACCENTS = dict.fromkeys(range(0x300, 0x370))
_REMEMBERED_WORDS = 200_000


class Analyzer:
    """Splits, folds and stems text. Safe to share between threads.

    >>> Analyzer().terms("The Running Cafés of 東京都")
    ['run', 'cafe', '東京', '京都']
    """

    def __init__(self, language: str = "english", *, keep_stop_words: bool = False) -> None:
        self.language = check_choice("language", language, LANGUAGES)
        self.keep_stop_words = keep_stop_words
        self._stemmers: dict[str, Any] = {}
        self._lock = threading.Lock()
        self.term = lru_cache(_REMEMBERED_WORDS)(self._term)
        """The term for one of `words`, or "" if it is left out."""

    def terms(self, text: str | None) -> list[str]:
        """The text's terms, in order."""
        return list(filter(None, map(self.term, words(text))))

    def spans(self, text: str | None) -> list[tuple[str, int, int]]:
        """Each term with the start and end of its word in `text`, for snippets and highlights."""
        return [
            (term, start, end)
            for start, end in _word_spans(text or "")
            for term in self.terms((text or "")[start:end])
        ]

    def _term(self, word: str) -> str:
        script = "LATIN" if word.isascii() else unicodedata.name(word[0], "").partition(" ")[0]
        language = self.language
        if script != "LATIN" and language != "none":
            language = _STEMMER_OF_SCRIPT.get(script, "none")
        if len(word) > MAX_WORD_LENGTH or (not self.keep_stop_words and is_stop_word(word, language)):
            return ""
        if language != "none":
            with self._lock:
                if language not in self._stemmers:
                    self._stemmers[language] = Stemmer.Stemmer(language, 0)
                word = self._stemmers[language].stemWord(word) or word
        if script in ("LATIN", "GREEK") and not word.isascii():
            return unicodedata.normalize("NFD", word).translate(_ACCENTS)
        return word


def words(text: str | None) -> list[str]:
    """The text's words, in lower case and one Unicode form, before stemming."""
    if not text:
        return []
    if text.isascii():
        return text.translate(_ASCII_WORDS).split()
    # Folding the Turkish dotted capital leaves a stray dot behind.
    text = unicodedata.normalize("NFKC", text).casefold().replace("i\u0307", "i")
    if not _ANY_UNSPACED.search(text):
        return _spaced_word().findall(text)
    return [text[start:end] for start, end in _word_spans(text)]


def spaced_words(text: str) -> str:
    """`words` as one text, with nothing but spaces around them."""
    return text.translate(_ASCII_WORDS) if text.isascii() else " ".join(words(text))


def ideographs(text: str) -> list[str]:
    """Each Han character of the text's pairs. Unlike a letter, one alone can be a word."""
    if text.isascii() or not _HAN.search(text):
        return []
    runs = (match[1] for match in _word_pattern().finditer(text) if match[1] and len(match[1]) > 1)
    return _HAN.findall("".join(runs))


def is_stop_word(word: str, language: str = "english") -> bool:
    """Whether a word in lower case is too common in the language to say anything of a topic."""
    if language == "english":
        return word in _ENGLISH_STOP_WORDS
    return language in (*_DETECTABLE, "russian") and not _without_stop_words(language).analyze(word)


def detect_language(texts: Iterable[str | None]) -> str:
    """The language of the Latin-script words in the first texts, by its stop words; English if unclear."""
    sample = [word for text in islice(texts, 500) for word in words((text or "")[:1000])]
    distinct = set(sample)
    counts = {}
    for language in _DETECTABLE:
        stop_words = {word for word in distinct if len(word) > 1 and is_stop_word(word, language)}
        # A name or code that happens to be a stop word somewhere is no evidence: ask for several.
        counts[language] = sum(word in stop_words for word in sample) if len(stop_words) >= 3 else 0
    best = max(counts, key=counts.__getitem__)
    return best if counts[best] > 0.05 * len(sample) else "english"


def _word_spans(text: str) -> Iterator[tuple[int, int]]:
    for match in _word_pattern().finditer(text):
        start, end = match.span()
        if match.lastindex and end - start > 2:
            yield from ((first, first + 2) for first in range(start, end - 1))
        else:
            yield start, end


@cache
def _word_pattern() -> re.Pattern[str]:
    return re.compile(rf"([{_UNSPACED}]+)|{_spaced_word().pattern}")


@cache
def _spaced_word() -> re.Pattern[str]:
    # To `re`, the vowel signs of Indic scripts and loose accents are not part of a word.
    marks = "".join(char for char in map(chr, range(0x300, 0x2000)) if unicodedata.category(char)[0] == "M")
    letter = rf"[^\W_{_UNSPACED}]"
    return re.compile(rf"{letter}+(?:[{marks}]+{letter}*)*")


@cache
def _without_stop_words(language: str) -> Any:
    import tantivy

    builder = tantivy.TextAnalyzerBuilder(tantivy.Tokenizer.raw())
    return builder.filter(tantivy.Filter.stopword(language)).build()
