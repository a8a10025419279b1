import base64
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from clickwise.personal.profile_privacy import clean_id, clean_url, names_a_secret, site_of, without_secrets

TOKEN = "Zx81kQpL0aa93MfhT7yy"


@pytest.mark.parametrize(
    ("url", "secret"),
    [
        ("https://me:hunter2@example.org/", "hunter2"),
        ("https://example.org/?access_token=abc&id=1", "abc"),
        ("https://example.org/cb?code=4242&state=xyz", "4242"),
        ("https://example.org/?apiKey=short", "short"),
        ("https://example.org/?PHPSESSID=short", "short"),
        ("https://example.org/?%74oken=short", "short"),
        ("https://example.org/#id_token=abc", "abc"),
        ("https://example.org/page;jsessionid=abc", "abc"),
        ("https://example.org/?next=%2Fin%3Ftoken%3Dabc", "abc"),
        ("https://example.org/?to=me%40mail.example", "mail"),
        ("https://example.org/u/ann@mail.example/inbox", "ann"),
        ("https://example.org/pay?cardNumber=4111", "4111"),
        ("https://example.org/password/reset/a1b2", "a1b2"),
        (f"https://example.org/share/{TOKEN}/view", TOKEN),
        (f"https://example.org/?x={TOKEN}", TOKEN),
        (f"https://example.org/?{TOKEN}", TOKEN),
        ("https://example.org/d/123e4567-e89b-12d3-a456-426614174000", "e89b"),
        ("https://example.org/t/eyJhbGci.eyJzdWIi.c2ln", "eyJ"),
    ],
)
def test_secrets_leave_a_url(url, secret):
    cleaned = clean_url(url)
    assert secret not in cleaned + clean_id(url) and cleaned.startswith("https://example.org/")
    assert clean_url(cleaned) == cleaned


@pytest.mark.parametrize(
    "url",
    [
        "https://www.youtube.com/watch?v=dQw4w9WgXcQ",
        "https://example.org/item?id=12&page=2&author=ann&keywords=tea",
        "https://en.wikipedia.org/wiki/2019_UEFA_Champions_League_Final",
        "https://example.org/2020/03/how-to-run-10-meetups-in-2020",
        "https://example.org/docs/AbstractSingletonProxyFactoryBean.html",
        "https://example.org/wiki/Chocolate%20consumption%20cognitive%20function",
        "http://localhost:5800/",
    ],
)
def test_ordinary_urls_stay(url):
    assert clean_url(url) == url


def test_pages_behind_different_tokens_stay_different():
    assert clean_url(f"https://example.org/d/{TOKEN}") != clean_url(f"https://example.org/d/{TOKEN}2")


@given(st.text("ab1Z/?&=#%;@:.~- []", max_size=40) | st.text(max_size=20))
def test_cleaning_twice_changes_nothing(tail):
    cleaned = clean_url("https://example.org/" + tail)
    assert clean_url(cleaned) == cleaned


def test_nearly_all_random_tokens_are_caught():
    draw = random.Random(0)
    tokens = [base64.urlsafe_b64encode(draw.randbytes(24)).decode() for _ in range(1000)]
    tokens += [draw.randbytes(16).hex() for _ in range(1000)]
    assert sum(token in without_secrets(f"use {token} here") for token in tokens) <= 4


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("Password: correct horse\nrest", "horse"),
        ('{"db_password": "hunter2"}\nrest', "hunter2"),
        ("export API_KEY=hunter2 rest", "hunter2"),
        ("the wifi password is hunter2 rest", "hunter2"),
        ("Your verification code is 493021 rest", "493021"),
        ("postgres://admin:hunter2@db.example/x rest", "hunter2"),
        ("see https://example.org/r?t=hunter2 rest", "hunter2"),
        ("card 4111 1111 1111 1111 rest", "4111"),
        *(
            (f"{label}hunter2 rest", "hunter2")
            for label in ("Password ", "| Password | ", "PW=", "<password>")
        ),
        *((f"İİ {label}: hunter\nrest", "hunter") for label in ("Contraseña", "Пароль", "Password (admin)")),
        ("Your password has been set to hunter rest", "hunter"),
        ("SECRET_KEY_BASE=hunter rest", "hunter"),
        ("admin:hunter@db.example rest", "hunter"),
        ("example.org/r?t=hunter rest", "hunter"),
        ("G-493021 is your Google code rest", "493021"),
        ("Use code 493021 rest", "493021"),
        *((f"{text} rest", "34") for text in ("PIN 1234", "PIN: 12 34", "My pin for the card is 1234")),
        *((f"{word} code 493021 rest", "493021") for word in ("The default", "Unzip")),
        ("Your code is 2034 rest", "2034"),
        ("a-eyJa.eyJb.c rest", "eyJ"),
        ("SSN 078-05-1120 rest", "1120"),
        ("id AKIAIOSFODNN7EXAMPLE rest", "AKIA"),
        ("wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY rest", "K7MDENG"),
    ],
)
def test_secrets_leave_a_text(text, secret):
    assert secret not in without_secrets(text) and without_secrets(text).endswith("rest")


@pytest.mark.parametrize(
    "prose",
    [
        "The key point: internationalization of the well-known-since-2019 compass is a secret to pass on.",
        *("pin it to the wall", "A rolling pin is useful", "connect pin 13", "a 3-pin 240V plug"),
        *("error code 404", "Error code 1603", "zip code 94110", "Advent of Code 2023 day 1"),
        "the password manager is good",
    ],
)
def test_prose_stays(prose):
    assert without_secrets(prose) == prose


def test_names_and_sites():
    assert all(
        map(names_a_secret, ["id_rsa", "Chrome Passwords.csv", "secrets.md", "github-recovery-codes.txt"])
    )
    assert all(map(names_a_secret, ["MyPasswords.txt", "pw.txt", "mots de passe.docx", "prod.env.txt"]))
    assert not any(map(names_a_secret, ["secret-garden.txt", "keynote.md", "tokenizer.md", "monkeys.txt"]))
    spellings = [
        "https://WWW.Example.org:8/x",
        "example.org/x",
        "bücher.example",
        "",
        "two words",
        "http://[",
    ]
    assert list(map(site_of, spellings)) == [
        "example.org",
        "example.org",
        "xn--bcher-kva.example",
        "",
        "",
        "",
    ]
    assert [clean_url(url) for url in ("file:///etc/x", "place:sort=8", "http://[", None)] == [None] * 4
