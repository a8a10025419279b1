"""Personal search tasks from public data. Each has labelled candidates, histories and documents."""

import gzip
import html
import json
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from defusedxml import ElementTree

from benchmarks.harness import DATA
from clickwise.engines.connect import open_engine
from clickwise.personal.common_words import common_terms
from clickwise.personal.histories import Histories
from clickwise.personal.interests import Interests
from clickwise.personal.library import texts_by_doc
from clickwise.personal.profile_data import ProfileData
from clickwise.personal.signals import Evidence
from clickwise.text.analysis import Analyzer, words
from clickwise.text.index import build_index

_DAY = 86_400
_START = 1_370_000_000


@dataclass(frozen=True)
class Task:
    candidates: pl.DataFrame
    """With `label`, and `group`: users of one group share their subject, so a fold takes whole groups."""
    history: pl.DataFrame
    documents: pl.DataFrame

    def pages(self) -> list[list[dict[str, Any]]]:
        return [page.to_dicts() for page in self.candidates.partition_by("page", maintain_order=True)]

    def with_strangers(self) -> "Task":
        """Every user has the history of someone from another group."""
        users = self.candidates.select("user", "group").unique().sort("group", "user")["user"]
        swap = dict(zip(users, np.roll(users, len(users) // 2), strict=True))
        return replace(self, history=self.history.with_columns(pl.col("user").replace(swap)))

    def without_seen(self) -> "Task":
        """Without the results that the user had read before the page."""
        read = self.candidates.join(self.history, on=["user", "doc"]).filter(
            pl.col("time_right") < pl.col("time")
        )
        unseen = self.candidates.join(read, on=["page", "doc"], how="anti", maintain_order="left")
        return replace(self, candidates=_useful(unseen))

    def site_evidence(self) -> list[Evidence]:
        """As `rerank --history --docs` sees each page."""
        histories = Histories(self.history, self.documents)
        return [
            histories.evidence(page[0]["query"], page[0]["user"], _seconds(page[0]), page)
            for page in self.pages()
        ]

    def profile_evidence(self) -> list[Evidence]:
        """As `search` sees each page: one person's documents, the results' own text, and nothing else."""
        return list(self._profile_evidence())

    def _profile_evidence(self) -> Iterator[Evidence]:
        texts = texts_by_doc(self.documents)
        urls = dict(self.documents.select("doc", "url").iter_rows()) if "url" in self.documents else {}
        histories = self.history.partition_by("user", as_dict=True)
        for page in self.pages():
            own = histories[page[0]["user"],]
            own = own.filter(pl.col("time") < page[0]["time"]) if "time" in own else own
            data = ProfileData.from_texts(
                [texts[doc] for doc in own["doc"]],
                urls=[urls.get(doc) for doc in own["doc"]],
                times=own["time"].dt.epoch("s") if "time" in own else None,
            )
            results = (
                page
                if "snippet" in page[0]
                else [{"doc": each["doc"], "text": texts[each["doc"]]} for each in page]
            )
            interests = Interests(data)
            yield interests.evidence(
                interests.page(page[0]["query"], results), [each.get("url") for each in results]
            )


def citeulike() -> Task:
    """Real saves of papers, generated one-word queries, and texts that are bags of words."""
    candidates, history, documents = (
        pl.read_parquet(DATA / "citeulike-t" / f"{name}.parquet")
        for name in ("task-candidates", "task-history", "docs")
    )
    return Task(candidates.with_columns(group="user"), history, documents)


def citeulike_wide() -> Task:
    """Its heaviest readers, each given other people's papers too, until the profile has topics of its own."""
    task, rng = citeulike(), np.random.default_rng(0)
    heavy = task.history.filter(pl.len().over("user") >= 150)
    candidates, history = task.candidates.join(heavy, on="user", how="semi", maintain_order="left"), [heavy]
    for (user,), own in heavy.partition_by("user", as_dict=True).items():
        spare = task.history.join(
            candidates.filter(pl.col("user") == user), on="doc", how="anti", maintain_order="left"
        )
        first = int(rng.integers(spare.height - 600))
        history.append(spare.slice(first, max(600 - own.height, 0)).with_columns(user=pl.lit(user)))
    return Task(candidates, pl.concat(history), task.documents)


def trec_sessions() -> Task:
    """Real queries, results and clicks, with NIST's grades.

    The track does not link sessions by person. So a user is one session, and their history is what they
    clicked earlier in it, plus the clicks of two sessions on other topics, dated 60 days before.
    """
    folder = DATA / "trec-session-2013"
    qrels = (line.split() for line in (folder / "qrels.txt").read_text().splitlines())
    grades = {(topic, doc): max(int(grade), 0) for topic, _, doc, grade in qrels}
    rows, clicks = [], []
    for session in ElementTree.fromstring(gzip.decompress((folder / "sessiontrack2013.xml.gz").read_bytes())):
        user, topic = session.get("num"), session.find("topic").get("num")
        for step in session.findall("interaction"):
            page = {
                "page": f"{user}-{step.get('num')}",
                "user": user,
                "group": topic,
                "query": step.findtext("query"),
            }
            time = _START + float(step.get("starttime"))
            clicked = {click.findtext("rank") for click in step.iter("click")}
            for result in step.iter("result"):
                doc = result.findtext("clueweb12id")
                shown = {
                    name: html.unescape(result.findtext(name) or "") for name in ("title", "snippet", "url")
                }
                label = grades.get((topic, doc), 0)
                rows.append(
                    page
                    | shown
                    | {"doc": doc, "time": time, "position": int(result.get("rank")), "label": label}
                )
                if result.get("rank") in clicked:
                    clicks.append({"user": user, "group": topic, "doc": doc, "time": time + 1})
    shown_rows, own = (
        pl.DataFrame(rows).unique(["page", "doc"], keep="first", maintain_order=True),
        pl.DataFrame(clicks),
    )
    rng, history = np.random.default_rng(0), [own]
    for user, topic in own.select("user", "group").unique(maintain_order=True).iter_rows():
        others = own.filter(pl.col("group") != topic)["user"].unique(maintain_order=True).to_list()
        earlier = own.filter(pl.col("user").is_in(rng.choice(others, 2, replace=False).tolist()))
        history.append(earlier.with_columns(user=pl.lit(user), time=pl.col("time") - 60 * _DAY))
    first_click = dict(own.group_by("user").agg(pl.col("time").min()).iter_rows())
    after_a_click = shown_rows.filter(
        pl.col("time") > pl.col("user").replace_strict(first_click, default=np.inf)
    )
    dated = (pl.col("time") * 1e6).cast(pl.Int64).cast(pl.Datetime("us", "UTC"))
    return Task(
        _useful(after_a_click).with_columns(dated),
        pl.concat(history).select("user", "doc", dated),
        shown_rows.unique("doc", keep="first", maintain_order=True).select(
            "doc", "title", "url", text="snippet"
        ),
    )


def reuters_readers() -> Task:
    """Real prose with simulated readers, each of whom follows one of Reuters' topics or countries.

    A reader has read 8 stories with that tag and 8 at random. A query is one or two words from the
    headline of another such story. The embedded engine gives 20 titles and snippets; the tag is the label.
    """
    stories = json.loads(gzip.decompress((DATA / "news" / "reut2-000.json.gz").read_bytes()))
    stories = [story for story in stories if story.get("body") and story.get("title")]
    documents = pl.DataFrame(
        [{"doc": str(n), "title": each["title"], "text": each["body"]} for n, each in enumerate(stories)]
    )
    tags = [{*story.get("topics", ()), *story.get("places", ())} for story in stories]
    sizes = Counter(tag for each in tags for tag in each)
    rng, analyzer, rows, history = np.random.default_rng(0), Analyzer(), [], []
    with tempfile.TemporaryDirectory() as folder:
        build_index(documents, Path(folder) / "index")
        with open_engine(Path(folder) / "index") as engine:
            for tag, reader in (
                (tag, n) for tag in sorted(sizes) if 14 <= sizes[tag] <= 250 for n in range(4)
            ):
                user, tagged = (
                    f"{tag}-{reader}",
                    rng.permutation([n for n, each in enumerate(tags) if tag in each]),
                )
                read = {str(n) for n in (*tagged[:8], *rng.choice(len(stories), 8))}
                history += [{"user": user, "doc": doc} for doc in sorted(read)]
                for n in tagged[8:14]:
                    headline = [
                        w
                        for w in words(stories[n]["title"])
                        if analyzer.term(w) not in {"", *common_terms("english")}
                    ]
                    query = " ".join(rng.permutation(headline)[: rng.integers(1, 3)])
                    hits = [hit for hit in engine.search(query, limit=40).hits if hit.doc not in read][:20]
                    page = {"page": f"{user}-{n}", "user": user, "group": tag, "query": query}
                    rows += [
                        page
                        | {
                            "doc": hit.doc,
                            "position": place,
                            "title": hit.title,
                            "snippet": hit.snippet,
                            "label": int(tag in tags[int(hit.doc)]),
                        }
                        for place, hit in enumerate(hits, 1)
                    ]
    return Task(_useful(pl.DataFrame(rows)), pl.DataFrame(history), documents)


def _useful(candidates: pl.DataFrame) -> pl.DataFrame:
    """The pages on which the order matters."""
    return candidates.filter(
        (pl.col("label").max() > pl.col("label").min()).over("page"), pl.len().over("page") >= 5
    )


def _seconds(row: dict[str, Any]) -> float | None:
    return row["time"].timestamp() if "time" in row else None
