"""One rule, for every layout, for each kind of label: who, how old, and which part of a split."""

import functools
import math
import re
import unicodedata
from collections.abc import Iterable

from age_datasets.faces import MAX_AGE
from age_datasets.sources.text import clean

_NOT_GIVEN = {"", "-", "?", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "unknown"}
_NAMES_THAT_LOOK_MISSING = ("Na", "Nan")

_PARTS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing", "holdout", "heldout"), "test"),
}

_SPELT_NUMBER = re.compile(r"[+-]?[\d.,]*\d")
_TWO_WAYS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")

_PER_YEAR = {"y": 1, "m": 12, "w": 365.25 / 7, "d": 365.25}
_NUMBER = r"\d+(?:[.,]\d+)?"
_UNIT = r"years?|yrs?|yo|months?|mos?|mths?|mon|weeks?|wks?|days?"
# A single letter is a unit only straight after its number: age25_m is a man.
_AMOUNT = rf"({_NUMBER})(?:[ _-]?({_UNIT})|([ymwd]))(?![a-z])"
_AGE_IN_NAME = re.compile(
    rf"(?<![a-z])age[ _-]?(?:((?:{_AMOUNT}[ _-]?)+)|(?P<years>{_NUMBER})(?P<rest>-\d+|))"
)


def label(text: str) -> str:
    """A name or a category, or "" for the ways in which programs write a missing value."""
    text = clean(text)
    return "" if text.casefold() in _NOT_GIVEN and text not in _NAMES_THAT_LOOK_MISSING else text


@functools.lru_cache(maxsize=2**16)
def person_key(name: str) -> str:
    """Equal for names that differ only in case, spacing, punctuation or leading zeros.

    A spreadsheet turns 007 into 7, and a data frame turns 7 into 7.0. Numbers stay apart, so
    1-12 is not 11-2.
    """
    text = re.sub(r"^(-?\d+)\.0+$", r"\1", _folded(name))
    sign = "-" if re.fullmatch(r"-\d+", text) else ""
    text = "".join(" " if unicodedata.category(mark)[0] in "PZ" else mark for mark in text)
    text = re.sub(r"(?<!\d)0+(?=\d)", "", " ".join(text.split()))
    return sign + re.sub(r"(?<!\d) | (?!\d)", "", text)


def unify_people(names: Iterable[str]) -> list[str]:
    """Each person under their first spelling: as two, they could be on both sides of a split."""
    spellings = {"": ""}
    return [spellings.setdefault(person_key(name), name) for name in map(label, names)]


def part_named(text: str) -> str | None:
    """One of "train", "val" and "test", however it is spelt."""
    return _PARTS.get(re.sub(r"[\W_]|set$", "", _folded(text)))


def parts_in_name(name: str) -> set[str]:
    """The parts that a list's name speaks of. They are whole words: `latest` is not `test`."""
    part = "|".join(sorted(_PARTS, key=len, reverse=True))
    words = (word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name))
    matches = (
        re.fullmatch(f"((?:{part})+)(?:list|set|split|data|file)?s?", word) for word in words
    )
    return {_PARTS[word] for match in matches if match for word in re.findall(part, match[1])}


def age_in_cell(cell: str) -> float | None:
    """None where the cell is empty. Raises `ValueError` unless it holds one possible age."""
    if (text := _folded(cell)) in _NOT_GIVEN:
        return None
    age = None
    if number := re.fullmatch(r"'?\+?(\d*[.,]?\d+(?:e[+-]?\d+)?)(?: y)?", text):
        age = _decimal(number[1])
    elif re.fullmatch(f"(?:{_AMOUNT} ?)+", text):
        age = _years(text)
    if age is None or age > MAX_AGE:
        raise ValueError(f"the age {cell[:40]!r} is not a number of years from 0 to {MAX_AGE}")
    return age


def decimal_mark(cells: Iterable[str]) -> str:
    """The one that a table's numbers show beyond doubt, or "" if they show none or both."""
    sure = (
        cell for cell in cells if _SPELT_NUMBER.fullmatch(cell) and not _TWO_WAYS.fullmatch(cell)
    )
    last = ((cell, max(",.", key=cell.rfind)) for cell in sure)
    marks = {mark for cell, mark in last if cell.count(mark) == 1}
    return marks.pop() if len(marks) == 1 else ""


def number_in_cell(cell: str, mark: str, delimiter: str) -> float | None:
    """None where the cell is empty. Raises `ValueError` unless it holds one finite number.

    Args:
        mark: The table's `decimal_mark`. Without one, its delimiter suggests it.
    """
    usual = mark or ("," if delimiter == ";" else ".")
    try:
        number = float(cell) if usual == "." else _spelt_number(cell, usual, bool(mark))
    except ValueError:
        if (text := _folded(cell).lstrip("'").replace("\u2212", "-")) in _NOT_GIVEN:
            return None
        number = _spelt_number(text, usual, bool(mark))
    if math.isinf(number):
        raise ValueError(f"{cell[:40]!r} is not finite")
    return None if math.isnan(number) else number


def _spelt_number(text: str, mark: str, is_sure: bool) -> float:
    """With either decimal mark, or with grouped thousands."""
    if _TWO_WAYS.fullmatch(text) and mark not in text:
        if not is_sure:
            raise ValueError(f"{text!r} could have thousands or decimals")
        return float(text[:-4] + text[-3:])
    if re.fullmatch(r"[+-]?\d*[.,]?\d+([eE][+-]?\d+)?", text):
        return _decimal(text)
    if grouped := re.fullmatch(r"[+-]?\d{1,3}([,. ])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?", text):
        return _decimal(text.replace(grouped[1], ""))
    raise ValueError(f"{text[:40]!r} is not a number")


def ages_in_name(name: str) -> list[float | None]:
    """Each `age23` or `age_9mo` in a file's name, in years; None for one that reads two ways.

    A bare number is more often a counter than an age.
    """
    return [_age_of(match) for match in _AGE_IN_NAME.finditer(name.lower())]


def _age_of(match: re.Match[str]) -> float | None:
    if match[1]:
        return _years(match[1])
    age, rest = _decimal(match["years"]), match["rest"]
    is_range = re.fullmatch(r"-[1-9]\d*", rest) and age < -int(rest) <= MAX_AGE
    return None if is_range else age


def _years(amounts: str) -> float | None:
    found = re.findall(_AMOUNT, amounts)
    if len(found) == 1 and found[0][2] in ("m", "w"):  # months and weeks, or man and woman
        return None
    return sum(_decimal(number) / _PER_YEAR[(word or letter)[0]] for number, word, letter in found)


def _folded(text: str) -> str:
    return unicodedata.normalize("NFKC", clean(text)).casefold()


def _decimal(text: str) -> float:
    return float(text.replace(",", "."))
