"""What never enters a profile: passwords, keys and tokens, whether in a URL, a text or a file's name."""

import hashlib
import re
from collections import defaultdict
from functools import cache
from itertools import pairwise
from urllib.parse import unquote, urlsplit

MAX_URL_CHARS = 4_000

_PRIVATE_PARAMETER = re.compile(
    r"token|secret|passw|auth(?!or\b|ors\b)|sess|signature|credential|nonce|ticket|jwt|saml|csrf|xsrf|e-?mail"
    r"|verif|reset|invit|magic|login|unsubscribe|hmac|assertion|^x-(amz|goog)-|^utm_|clid$|key(?!word)"
    r"|(^|[\W_])(pass|pwd?|pin|otp|code|state|sid|sig|hash|access|tk|k|username|user|phone|ssn|card(number)?|cvv)"
    r"($|[\W_])"
)
# The path segments that follow one of these may let their holder in.
_GRANTS_ACCESS = re.compile(
    r"(?:^|[\W_])(?:reset|verif|confirm|activat|invit|magic|token|unsubscribe|passw|login|signin|o?auth\b)",
    re.I,
)
_ACTS = re.compile(r"[/=?&](?:log-?out|sign-?out|delete|remove|cancel|approve|accept|vote)(?![\w-])", re.I)
_LONG_WORD = re.compile(r"(?<![!-~])[!-~]{16,}")
_OUTLINE = bytes(
    ord("0" if byte in b"0123456789" else "a" if 32 < byte < 127 else " ") for byte in range(256)
)
_MAIL_ADDRESS = re.compile(r"\w(?:@|%40)[a-z][\w-]*\.[a-z]", re.I)
_HOST = re.compile(r"[\w.:-]+")
_LONG_RUN = re.compile(r"[A-Za-z0-9_+=/-]{16,}")
_RANDOM_RUN = re.compile(
    r"(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{16}|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-"
)
# One try per word, since a try at each `eyJ` in it takes quadratic time.
_JSON_WEB_TOKEN = re.compile(r"(?<![\w-])(?>[\w-]*?\beyJ)[\w-]+\.[\w-]+\.[\w-]*")
_URL_IN_TEXT = re.compile(r"(?<![\w+])[A-Za-z][\w+]{1,20}://[^\s<>\"')\]]+")
_ASSIGNED = r"""["'*]{0,2}[ \t\xa0]{0,8}[:=\uff1a]"""
_WITH_DIGIT = r"\S{0,40}\d\S*"
_FOR_WHAT = r"(?:\ for\ [^\n.:]{1,40}?|\ ?\([^\n)]{1,40}\))?"
_IS = r"\ (?:is|was|ist|lautet|est|es|[a-z ]{0,12}(?:set|changed)\ to):?\s{1,8}"
_BESIDE = r"""[\s|>"'*-]{1,8}"""
_AFTER_PASSWORD = rf"{_FOR_WHAT}(?:{_ASSIGNED}\s{{0,8}}[^\n]+|{_IS}\S+)|{_BESIDE}{_WITH_DIGIT}"
# A rolling pin and pin 13 of a chip are no secrets.
_AFTER_PIN = (
    rf"(?:{_FOR_WHAT}(?:{_ASSIGNED}\s{{0,8}}|{_IS}){_WITH_DIGIT}|{_BESIDE}\d(?:[ -]?\d){{3}}\S*)(?:\ \d+)*"
    rf"|{_ASSIGNED}[ \t]{{0,8}}\S+"
)
_AFTER_NAME = rf"(?:_\w{{1,20}})?{_ASSIGNED}[ \t]{{0,8}}\S+"
_AFTER_CODE = r"(?:\ is)?:?\s{1,8}(?:[a-z]{1,3}-)?\d{3}[ -]?\d+"
_PUBLIC_CODES = ("zip", "post", "postal", "area", "error", "exit", "status", "return", "fault", "product")
# Neither one of those, nor a year as in "Advent of Code 2023".
_NOT_PUBLIC = "".join(rf"(?<!\b{kind} code)" for kind in _PUBLIC_CODES) + r"(?!\ (?:19|20)\d\d\b(?![ -]\d))"
# What may follow each of some words in lower case. One with a space in front may not end a longer word.
_LABELS = {
    _AFTER_PASSWORD: (
        *("password", "passwd", "passcode", "passphrase", "passwort", "kennwort", "mot de passe", "passord"),
        *("contraseña", " senha", "wachtwoord", "lösenord", "adgangskode", "salasana", "hasło", "пароль"),
        *("密码", "密碼", "パスワード", "비밀번호", "seed phrase", "recovery phrase", "api key"),
    ),
    _AFTER_PIN: (" pin",),
    rf"{_ASSIGNED}\s{{0,8}}[^\n]+": ("authorization", "mnemonic"),
    _AFTER_NAME: (" pw", " pwd", " pass", " psk", " otp", " cvv", " cvc", " secret", " token", "sessionid"),
    rf"[ _-]?key{_AFTER_NAME}": (
        "api",
        "access",
        "secret",
        "private",
        "license",
        "licence",
        "recovery",
        "wifi",
    ),
    _NOT_PUBLIC + _AFTER_CODE: (" code",),
    _AFTER_CODE: (" otp",),
    rf"\ code(?:\ is)?:?\s{{1,8}}{_WITH_DIGIT}": (
        *("verification", "security", "login", "sign-in", "one-time", "recovery", "backup", "your"),
    ),
    rf"\ {_WITH_DIGIT}": (" bearer",),
    r"[a-z]-\S+": (" xox",),
}
_UNLABELLED = (
    r"\?[\w.-]{1,40}=\S+",  # The query of a link that has no scheme.
    r":[^\s:@/]{1,60}@(?=\w)",  # user:password@host
)
# A one-time code before its label, a US social security number, or a card's.
_NUMBERS = re.compile(
    r"\b\d{4,8}(?= is your )|\b\d{3}-\d\d-\d{4}\b|\d{4}([ .-]?)\d{4,6}\1\d{4,5}(?:\1\d{1,4})?\b"
)
_PRIVATE_KEY = re.compile(r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY|PuTTY-User-Key-File|AGE-SECRET-KEY-")
_SECRET_NAME = re.compile(
    r"(?<![a-z])(?:(?:my|all)?passwords?|passwd|passwörter|contraseñas|senhas|wachtwoorden|пароли"
    r"|mots?[ _-]de[ _-]passe|credentials?|logins|emergency[ _-]kit|wallet[ _-]?seed"
    r"|(?:bitwarden|lastpass|keepass|dashlane)[ _-]?export"
    r"|(?:recovery|backup|2fa)[ _-]?(?:codes?|keys?|kit)|(?:seed|recovery)[ _-]?phrase"
    r"|(?:api|private|access|secret|ssh)[ _-]?(?:keys?|tokens?))(?![a-z])"
    r"|^(?:secrets?|tokens?|keys?|cookies|pwd?s?|totp)(?:\.|$)|^id_(?:rsa|dsa|ecdsa|ed25519)"
    r"|\.(?:pem|key|p12|pfx|kdbx|ppk)$|\.env(?:\.|$)|^\.(?:ssh|gnupg|aws|netrc)$",
    re.I,
)


def clean_url(url: str | None, *, keep_anchor: bool = False) -> str | None:
    """A web address without credentials, tokens, trackers and fragment, or None if it is not http(s).

    A random-looking part gives way to a short digest, so that different pages stay different.
    Cleaning a clean address changes nothing.
    """
    try:
        parts = urlsplit((url or "").strip()[:MAX_URL_CHARS])
    except ValueError:
        return None
    if parts.scheme not in ("http", "https") or not parts.hostname:
        return None
    query = "&".join(_without_tokens(pair) for pair in re.split("[&;]", parts.query) if _is_harmless(pair))
    anchor = parts.fragment if keep_anchor and re.fullmatch(r"[\w.-]+", parts.fragment) else ""
    host = parts.netloc.rpartition("@")[2].lower()
    tail = ("?" + query if query else "") + ("#" + _without_tokens(anchor) if anchor else "")
    return f"{parts.scheme}://{host}{_clean_path(parts.path) or '/'}{tail}"


def clean_id(doc: str) -> str:
    """A document's id as a profile keeps it. Some engines use the URL as the id."""
    cleaned = clean_url(doc, keep_anchor=True)
    return doc if cleaned in (None, doc + "/") else str(cleaned)


def site_of(url_or_site: str | None) -> str:
    """The host, in lower-case ASCII and without `www.`; "" if there is none."""
    text = (url_or_site or "").strip()
    try:
        host = urlsplit(text if "://" in text else "//" + text).hostname or ""
        host = host if host.isascii() else host.encode("idna").decode()
    except ValueError:
        return ""
    return host.strip(".").removeprefix("www.") if _HOST.fullmatch(host) else ""


def within_site(host: str, site: str) -> bool:
    return host == site or host.endswith("." + site)


def without_secrets(text: str) -> str:
    """The text without labelled passwords, tokens and card numbers, and with its links cut to their site."""
    if "://" in text:
        text = _URL_IN_TEXT.sub(lambda link: site_of(link[0]), text)
    if "eyJ" in text:
        text = _JSON_WEB_TOKEN.sub(" ", text)
    text = _without_labelled(text)
    # Looking at the text's outline first is several times quicker than the patterns.
    outline = text.encode(errors="replace").translate(_OUTLINE)
    if b"a" * 16 in outline.replace(b"0", b"a"):
        text = _LONG_WORD.sub(lambda word: " " if _holds_token(word[0]) else word[0], text)
    return _NUMBERS.sub(" ", text) if b"0000" in outline else text


def holds_private_key(text: str) -> bool:
    return _PRIVATE_KEY.search(text) is not None


def names_a_secret(name: str) -> bool:
    """Whether a file or folder is called what people call the place where they keep credentials."""
    return _SECRET_NAME.search(name) is not None


def may_act(url: str) -> bool:
    """Whether merely opening the address may do something in its owner's name."""
    parts = urlsplit(url)
    return any(words.search(f"{parts.path}?{parts.query}") for words in (_GRANTS_ACCESS, _ACTS))


def _without_labelled(text: str) -> str:
    # The one letter that grows in lower case would shift the places of the rest.
    lower = text.replace("\u0130", "I").lower()
    kept, start = [], 0
    for secret in _labelled_secret().finditer(lower):
        kept.append(text[start : secret.start()])
        start = secret.end()
    return " ".join([*kept, text[start:]])


@cache
def _labelled_secret() -> re.Pattern[str]:
    """Branches are grouped by their first letter, since `re` tries each one at every place in a text."""
    by_first = defaultdict(list)
    for value, labels in _LABELS.items():
        for label in labels:
            word = label.lstrip()
            alone = rf"(?<![a-z]{re.escape(word)})" * (word != label)
            by_first[word[0]].append(f"{re.escape(word[1:])}{alone}(?:{value})")
    return re.compile(
        "|".join([*(f"{first}(?:{'|'.join(rest)})" for first, rest in by_first.items()), *_UNLABELLED])
    )


def _is_harmless(pair: str) -> bool:
    name, _, value = unquote(pair).partition("=")
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
    # A value that is itself an address or a query can carry anything.
    return (
        bool(pair)
        and not _PRIVATE_PARAMETER.search(name)
        and not re.search(r"://|[?=@]|%3[dDfF]", value.rstrip("="))
    )


def _clean_path(path: str) -> str:
    segments = []
    guarded = False
    for segment in path.split("/"):
        segment = segment.partition(";")[0]
        secret = guarded and not re.fullmatch(r"[a-z_-]{0,15}|~[0-9a-f]{8}", segment)
        secret = secret or _MAIL_ADDRESS.search(segment) is not None
        guarded = guarded or (len(segment) <= 24 and _GRANTS_ACCESS.search(segment) is not None)
        segments.append(_digest(segment) if secret else _without_tokens(segment))
    return "/".join(segments)


def _without_tokens(part: str) -> str:
    name, equals, value = part.partition("=")
    if not equals or len(name) >= 16:
        name, equals, value = "", "", part
    return name + equals + _digest(value) if _holds_token(unquote(value)) else part


def _holds_token(text: str) -> bool:
    return any(map(_looks_random, _LONG_RUN.findall(text))) or _JSON_WEB_TOKEN.search(text) is not None


def _looks_random(run: str) -> bool:
    run = run[:200]
    if _RANDOM_RUN.search(run):
        return True
    # Words, even in camelCase or joined by dashes, seldom switch between digits, capitals and small letters.
    kinds = [(char.isdigit(), char.isupper()) if char.isalnum() else None for char in run]
    switches = sum(
        before != after and not (before[1] and not after[0])
        for before, after in pairwise(kinds)
        if before and after
    )
    return switches >= max(4, (0.22 if len(run) < 28 else 0.15) * len(run))


def _digest(secret: str) -> str:
    return "~" + hashlib.blake2b(secret.encode(errors="replace"), digest_size=4).hexdigest()
