"""The words of the simulated news site. Every name and event is invented."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import product

import numpy as np

SOURCES = ("Evening Lantern", "Harbour Courier", "The Meridian", "Northern Dispatch", "Daily Rumour")
_OPENINGS = "Ald Bran Cor Dun El Fen Gal Hart Jor Kel Lor Mar Nor Os Pen Quen Ros Sel Tor Ul Ven Wyn Yar Zel"
_ENDINGS = "a by dale ford gate holm ia mere mont ora port stead ton vik wick"
_SYLLABLES = ("", "an", "en", "il", "or", "us", "ed", "am", "ol", "ir")
# A section's kinds of subject, and the things that happen to them.
SECTIONS = {
    "business": (
        "Motors,Bank,Airlines,Foods",
        "founder dies,recalls its products,agrees to a takeover,halts share trading,chief resigns",
    ),
    "sport": (
        "United,Rovers,Athletic,Marathon",
        "sacks its coach,hit by doping claims,signs a record deal,loses its sponsor,wins on appeal",
    ),
    "local": (
        "Harbour,Bridge,Airport,Hospital",
        "closed by floods,evacuated after a fire,hit by a strike,loses power in a storm,reopens early",
    ),
    "culture": (
        "Museum,Festival,Opera,Library",
        "reports a theft,names a new director,cancels its season,finds a lost manuscript,"
        "wins a national prize",
    ),
}
LASTING_ANGLES = ("history", "early years", "funding explained", "complete guide", "long term record")
_FEATURE_TITLES = (
    "{}: what to know",
    "Inside {}",
    "A closer look at {}",
    "{} in figures",
    "The people behind {}",
)
_STORY_TITLES = ("{}", "Live: {}", "{}, officials confirm", "What we know as {}", "Reaction as {}")
_ASIDES = (
    *("Regional leaders meet over budget", "Week in review", "Council debates transport plan"),
    *("Readers' letters", "Markets steady in quiet trade", "Five things to do this weekend"),
)
_ABOUT = (
    "People close to {} describe a busy year.",
    "Records kept by {} show how its plans changed.",
    "Critics of {} want clearer answers.",
    "Few expected {} to matter so much to the region.",
)
_FILLER = (
    "Officials declined to give further details.",
    "A report is expected in the coming weeks.",
    "Residents gave the plans a mixed welcome.",
    "Analysts said costs were likely to rise.",
    "The regional council will discuss the matter.",
    "Similar questions have been raised elsewhere.",
    "Volunteers have organised a public meeting.",
    "Figures for the last quarter are not yet available.",
)


def invent_names(count: int, rng: np.random.Generator) -> list[str]:
    """Distinct place names, the short ones first."""
    stems = list(product(_OPENINGS.split(), _ENDINGS.split()))
    names: dict[str, None] = {}
    for first, second in product(_SYLLABLES, repeat=2):
        if len(names) < count:
            names |= dict.fromkeys(
                stems[i][0] + second + first + stems[i][1] for i in rng.permutation(len(stems))
            )
    return list(names)[:count]


def pick(options: Sequence[str], rng: np.random.Generator) -> str:
    return options[int(rng.random() * len(options))]


def write_article(
    subject: str, headline: str | None, when: float, depth: float, rng: np.random.Generator
) -> tuple[str, str]:
    """A title and a text. The greater `depth`, from 0 to 1, the more they dwell on the subject."""
    day = datetime.fromtimestamp(when, UTC)
    dated = f"{day.day} {day:%B %Y}"
    if depth + 0.1 * rng.standard_normal() < 0.3:
        title = pick(_ASIDES, rng)
    else:
        title = (
            pick(_STORY_TITLES, rng).format(headline)
            if headline
            else pick(_FEATURE_TITLES, rng).format(subject)
        )
    lead = (
        f"{headline}, it emerged on {dated}."
        if headline
        else f"This report on {subject} was filed on {dated}."
    )
    on_subject = rng.random(6) < depth
    body = [pick(_ABOUT, rng).format(subject) if about else pick(_FILLER, rng) for about in on_subject]
    return title, " ".join([lead, *body])
