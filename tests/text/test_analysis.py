import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clickwise.errors import InputError
from clickwise.text.analysis import Analyzer, detect_language, words


@pytest.mark.parametrize(
    ("language", "one", "other"),
    [
        ("english", "The Running Cafés", "runs cafe"),
        ("english", "ＦＵＬＬ width", "full width"),
        ("german", "die Häuser der Straße", "Haus Strasse"),
        ("french", "l'élève et les chevaux", "élèves cheval"),
        ("spanish", "las canciones", "canción"),
        ("turkish", "İstanbul kitapları", "istanbul kitap"),
        ("english", "новые книги и", "новая книга"),
        ("english", "लड़कियाँ", "लड़की"),
        ("english", "cafe\u0301", "café"),
    ],
)
def test_forms_of_a_word_give_one_term(language, one, other):
    analyzer = Analyzer(language)
    assert analyzer.terms(one) == analyzer.terms(other)
    assert len(analyzer.terms(one)) == len(other.split())


def test_scripts_without_spaces_become_pairs():
    assert Analyzer().terms("東京都のiPhone15、猫") == ["東京", "京都", "都の", "iphone15", "猫"]
    assert set(Analyzer().terms("서울")) <= set(Analyzer().terms("서울에서"))
    assert set(Analyzer().terms("ภาษา")) <= set(Analyzer().terms("เรียนภาษาไทย"))


def test_spans_point_into_the_original_text():
    text = "The ﬁnal Straße, 東京都!"
    found = [(term, text[start:end]) for term, start, end in Analyzer().spans(text)]
    assert found == [("final", "ﬁnal"), ("strass", "Straße"), ("東京", "東京"), ("京都", "京都")]


def test_stop_words_can_be_kept_and_stemming_turned_off():
    assert Analyzer("none").terms("The running") == ["the", "running"]
    assert Analyzer(keep_stop_words=True).terms("The running") == ["the", "run"]
    with pytest.raises(InputError, match="german"):
        Analyzer("klingon")


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("The council said that it would vote on the plan in a week.", "english"),
        ("Der Rat sagte, dass er in einer Woche über den Plan abstimmen wird.", "german"),
        ("Le conseil a dit que le vote aura lieu dans une semaine avec les élus.", "french"),
        ("El consejo dijo que votará el plan en una semana con los vecinos.", "spanish"),
        ("Die Hard 2", "english"),
        ("", "english"),
    ],
)
def test_detect_language(text, language):
    assert detect_language([text, None]) == language


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text(st.characters(max_codepoint=127)), st.text())
def test_the_ascii_shortcut_agrees_and_any_text_is_accepted(plain, anything):
    assert words(plain + " é") == [*words(plain), "é"]
    assert all(term and " " not in term for term in Analyzer().terms(anything))
