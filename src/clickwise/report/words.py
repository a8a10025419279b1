"""Numbers and names in sentences."""


def counted(count: int, noun: str, plural: str | None = None) -> str:
    """Such as "1 page" or "1,200 pages"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def percent(share: float) -> str:
    """A share in whole percent, with a decimal where it would round to nothing or to everything."""
    return f"{share:.1%}" if 0 < abs(share) < 0.0995 or 0.995 <= share < 1 else f"{share:.0%}"


def shortened(text: str, length: int = 200) -> str:
    return text if len(text) <= length else text[: length - 1] + "…"
