"""Small turns of phrase that titles, labels and the report share."""


def with_unit(name: str, unit: str | None) -> str:
    """Return "Age (years)", or just the name."""
    return f"{name} ({unit})" if unit else name


def upper_first(words: str) -> str:
    """Return words with a capital first letter, and the others as they are."""
    return words[:1].upper() + words[1:]


def lower_first(words: str) -> str:
    """Return words with a small first letter, and the others as they are."""
    return words[:1].lower() + words[1:]


def percent(level: float) -> str:
    """Return an interval's level, such as "95%" or "97.5%"."""
    return f"{100 * level:g}%"


def with_level(title: str, level: float) -> str:
    """Return a result's title, with the level of its intervals."""
    return f"{title}, with {percent(level)} intervals"
