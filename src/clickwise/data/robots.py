"""Traffic that says nothing of relevance: robots, and lists that the visitor sorted some other way."""

import numpy as np
import polars as pl

from clickwise.data.columns import plain
from clickwise.data.ledger import ROW, Ledger
from clickwise.data.options import ReadOptions
from clickwise.data.pages import changes, who

ROBOT, SORTED = "robot", "sorted list"
_ROBOT_AGENT = (
    r"(?i)bot\b|bot[-_/]|crawl|spider|slurp|scrap(er|y)|headless|phantomjs|lighthouse|pingdom|facebookexternalhit"
    r"|mediapartners|googleother|bingpreview|ia_archiver|^(curl|wget|python-|libwww|go-http-client)|\+https?://"
)
_PHONE_NAMED_LIKE_ONE = r"(?i)cubot"
ENGINE_ORDER = (
    *("", "relevance", "relevancy", "relevant", "mostrelevant", "score", "default", "bestmatch"),
    *("recommended", "none", "null", "(notset)", "relevancedesc", "scoredesc", "score:desc"),
)

_ALL_CLICKED_FROM = 10
_PAGES_A_MINUTE = 60
_PAGES_WITHOUT_A_CLICK = 500


def without_declared(table: pl.DataFrame, ledger: Ledger, reading: ReadOptions) -> pl.DataFrame:
    """Drop the pages of declared robots, and those not in the engine's own order."""
    if "robot" in table:
        table = ledger.drop_pages(table, pl.col("robot"), ROBOT)
    if "user_agent" in table:
        agents = table["user_agent"].drop_nulls().unique()
        robots = agents.filter(agents.str.replace(_PHONE_NAMED_LIKE_ONE, "").str.contains(_ROBOT_AGENT))
        table = ledger.drop_pages(table, pl.col("user_agent").is_in(robots.implode()), ROBOT)
    if "sort" in table:
        usual = {*ENGINE_ORDER, *map(plain, reading.get("relevance_sort", ()))}
        others = [value for value in table["sort"].drop_nulls().unique().sort() if plain(value) not in usual]
        if others:
            table = ledger.drop_pages(table, pl.col("sort").is_in(others), SORTED)
            ledger.note(
                f"Left out lists sorted by {', '.join(repr(value[:30]) for value in others[:8])}. "
                "If one of these is the engine's own order, give --relevance-sort VALUE."
            )
    return table


def without_suspects(table: pl.DataFrame, starts: np.ndarray, ledger: Ledger, *, drop: bool) -> pl.DataFrame:
    """Report pages on which people behaved like robots, or drop them if asked. `table` is in page order."""
    if table.is_empty():
        return table
    lengths = np.diff(starts)
    clicks = np.diff(np.searchsorted(np.flatnonzero(table["click"].to_numpy() > 0), starts))
    suspects = {"suspect: clicked every result": (clicks == lengths) & (lengths >= _ALL_CLICKED_FROM)}
    whole = (clicks == lengths)[lengths > 2].sum() > max((clicks > 0).sum() / 2, _ALL_CLICKED_FROM)
    if whole or clicks.sum() > max(0.9 * table.height, _ALL_CLICKED_FROM**2):
        ledger.warn(
            "On most pages with a click, every result is clicked, so the clicks tell no result from another. "
            "If 'click' names the page's clicked result, give --column clicked_docs=YOURS or "
            "--column clicked_positions=YOURS. If unclicked results were dropped, see why."
        )
    heads = table.select(
        pl.col(n).gather(starts[:-1]) for n in (ROW, "user", "session", "time") if n in table
    )
    if visitor := "user" if "user" in heads and not heads["user"].has_nulls() else who(heads):
        suspects |= _odd_visitors(heads.with_columns(clicks=clicks), visitor)
    for reason, pages in suspects.items():
        if drop and pages.any():
            ids = table.filter(pl.col(ROW).is_in(heads[ROW].filter(pages).implode()))["page"]
            table = ledger.drop_pages(table, pl.col("page").is_in(ids.implode()), reason)
        elif pages.any():
            ledger.notice(reason, heads[ROW].filter(pages))
            ledger.note("Pages with suspect behaviour were kept. To drop them, give --drop-suspects.")
    return table


def _odd_visitors(pages: pl.DataFrame, visitor: str) -> dict[str, np.ndarray]:
    counts = pages.drop_nulls(visitor).group_by(visitor).agg(pl.len(), pl.col("clicks").sum())
    found = {}
    if (pages["clicks"] > 0).sum() > 0.1 * pages.height:
        idle = counts.filter(pl.col("len") >= _PAGES_WITHOUT_A_CLICK, pl.col("clicks") == 0)
        found["suspect: hundreds of searches, no click"] = idle[visitor]
    busy = counts.filter(pl.col("len") > _PAGES_A_MINUTE)
    if "time" in pages and busy.height:
        theirs = (
            pages.join(busy, on=visitor, how="semi").sort(visitor, "time").filter(changes(visitor, "time"))
        )
        same = pl.col(visitor) == pl.col(visitor).shift(_PAGES_A_MINUTE)
        rushed = theirs.filter(same, pl.col("time").diff(_PAGES_A_MINUTE) < pl.duration(minutes=1))
        found["suspect: over 60 searches a minute"] = rushed[visitor].unique()
    return {
        why: pages[visitor].is_in(ids.implode()).fill_null(False).to_numpy() for why, ids in found.items()
    }
