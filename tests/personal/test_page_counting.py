from hypothesis import given
from hypothesis import strategies as st

from clickwise.personal.page_counting import PageCounter
from clickwise.personal.profile_counting import phrase_ids
from clickwise.personal.vectors import UNKNOWN, count_row
from clickwise.text.analysis import Analyzer

ANALYZER, TERM_IDS = Analyzer(), {"cat": 0, "cafe": 1, "東京": 2}
COUNTER = PageCounter(ANALYZER, TERM_IDS)
PIECES = st.sampled_from(["Cats", "cat", "the", "Cafés", "東京都", "x", " ", " ", "\n", "-", "\0", "\ud800"])


@given(st.lists(st.lists(PIECES | st.text(max_size=3), max_size=12).map("".join), max_size=4))
def test_a_page_is_counted_as_each_of_its_texts_would_be(texts):
    counts, (starts, pairs) = COUNTER.count(texts)
    for row, terms in enumerate(map(ANALYZER.terms, texts)):
        assert list(map(list, counts.row(row))) == list(map(list, count_row(terms, TERM_IDS)))
        assert list(pairs[starts[row] : starts[row + 1]]) == list(phrase_ids(terms))


def test_a_word_that_was_unknown_gets_the_column_that_its_term_gained():
    assert list(COUNTER.count(["ocelots cat"])[0].columns) == [UNKNOWN, 0]
    later = COUNTER.with_terms({"ocelot": 3}).with_terms({"lynx": 4})
    assert list(later.count(["ocelots cat lynx puma"])[0].columns) == [3, 0, 4, UNKNOWN]
    assert list(COUNTER.count(["ocelots lynx"])[0].columns) == [UNKNOWN, UNKNOWN]
