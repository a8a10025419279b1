"""Simulated readers whose interests are known, and a few hand-written texts."""

import numpy as np
import polars as pl

JAGUAR = [
    {"doc": doc, "title": title, "url": url}
    for doc, title, url in [
        ("cars", "Jaguar cars: luxury sedans and coupes", "https://www.jaguar.example/cars"),
        ("xf", "Jaguar XF road test: engine, gearbox and handling", "https://motors.example/tests/xf"),
        ("team", "Jacksonville Jaguars football schedule", "https://sport.example/jaguars"),
        ("dealer", "Find a Jaguar dealership", "https://dealers.jaguar.example/"),
        ("guitar", "Fender Jaguar electric guitar with tremolo", "https://music.example/fender/jaguar"),
        ("cat", "The jaguar is a wild cat of the Amazon rainforest", "https://wild.example/cats/jaguar"),
        ("habitat", "Jaguar conservation: protecting habitat and prey", "https://wild.example/projects"),
        ("mac", "Mac OS X Jaguar", "https://computers.example/jaguar"),
    ]
]
WILDLIFE = [
    {
        "doc": "cats",
        "title": "Wild cats",
        "text": "Leopards and ocelots hunt prey at night in the rainforest.",
    },
    {"doc": "corridors", "title": "Corridors", "text": "Conservation in the Amazon depends on habitat."},
    {"doc": "soup", "title": "Lentil soup", "text": "Soften onions, add lentils and cumin, simmer."},
]


def word(topic, number):
    """Letters only, and unchanged by stemming."""
    return "z" + "".join("bcdfghjkmp"[int(digit)] for digit in f"{topic:02}{number:02}")


def simulated_site(users=40, topics=8, per_topic=80, pages_per_user=3, seed=0):
    """Candidates, history and documents. Each user wants one topic, and the engine's order is random."""
    rng = np.random.default_rng(seed)
    topic_of = np.repeat(np.arange(topics), per_topic)
    texts = [
        " ".join(
            [
                *(word(topic, n) for n in rng.integers(40, size=10)),
                *(word(99, n) for n in rng.integers(99, size=8)),
            ]
        )
        for topic in topic_of
    ]
    documents = pl.DataFrame({"doc": [f"d{n}" for n in range(len(texts))], "text": texts})
    history, rows = [], []
    for user in range(users):
        wanted = topic_of == user % topics
        read = rng.choice(np.flatnonzero(wanted), 8, replace=False)
        history += [{"user": f"u{user}", "doc": f"d{n}"} for n in read]
        unread = np.setdiff1d(np.arange(len(texts)), read)
        for page in range(pages_per_user):
            shown = rng.permutation(
                [
                    *rng.choice(unread[wanted[unread]], 2, replace=False),
                    *rng.choice(unread[~wanted[unread]], 18, replace=False),
                ]
            )
            head = {"page": f"{page}-{user}", "user": f"u{user}", "query": f"query {page}"}
            rows += [
                head | {"doc": f"d{n}", "position": place, "label": int(wanted[n])}
                for place, n in enumerate(shown, 1)
            ]
    return pl.DataFrame(rows), pl.DataFrame(history), documents
