"""A typed query to a tantivy query. Only "phrases" and -exclusions are syntax; all else is words."""

import re
import unicodedata
from dataclasses import dataclass, field

from tantivy import Occur, Query, Schema

from clickwise.text.analysis import Analyzer, is_stop_word, words

FIELD_WEIGHTS = {"title": 2.0, "text": 1.0, "other": 0.5}
_PART = re.compile(r'((?<!\S)-(?!\d))?(?:["“”]([^"“”]*)["“”]|([^\s"“”]+))')


@dataclass
class ParsedQuery:
    wanted: list[str] = field(default_factory=list)
    """Terms that raise a document's score. One is enough for a match."""
    required: list[list[str]] = field(default_factory=list)
    excluded: list[list[str]] = field(default_factory=list)

    @property
    def terms(self) -> list[str]:
        return list(dict.fromkeys([*self.wanted, *(term for phrase in self.required for term in phrase)]))

    def to_tantivy(self, schema: Schema) -> Query:
        return Query.boolean_query(
            [(Occur.Should, _in_any_field(schema, [term])) for term in self.wanted]
            + [(Occur.Must, _in_any_field(schema, phrase)) for phrase in self.required]
            + [(Occur.MustNot, _in_any_field(schema, phrase)) for phrase in self.excluded]
        )


def parse_query(query: str, analyzer: Analyzer) -> ParsedQuery:
    """Stop words count only inside a phrase, or when the query has nothing else."""
    parsed = ParsedQuery()
    loose: list[str] = []
    for minus, phrase, word in _PART.findall(query):
        if not minus and word:
            loose += words(word)
        elif terms := analyzer.terms(phrase or word):
            (parsed.excluded if minus else parsed.required).append(terms)
    telling = [word for word in loose if not is_stop_word(word, analyzer.language)]
    parsed.wanted = list(dict.fromkeys(filter(None, map(analyzer.term, telling or loose))))
    return parsed


def _in_any_field(schema: Schema, terms: list[str]) -> Query:
    return Query.boolean_query(
        [
            (Occur.Should, Query.boost_query(_in_field(schema, name, terms), weight))
            for name, weight in FIELD_WEIGHTS.items()
        ]
    )


def _in_field(schema: Schema, name: str, terms: list[str]) -> Query:
    if len(terms) > 1:
        return Query.phrase_query(schema, name, list(terms))
    term = terms[0]
    if len(term) == 1 and unicodedata.east_asian_width(term) == "W":
        # Such scripts are indexed as pairs of characters, and one character can be a word.
        return Query.regex_query(schema, name, f".?{term}|{term}.")
    return Query.term_query(schema, name, term)
