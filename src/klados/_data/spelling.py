"""Numbers and dates as people write them in text cells."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from klados._backend.place import Array

MISSING = (
    "",
    "na",
    "n/a",
    "n.a.",
    "#n/a",
    "#na",
    "nan",
    "nat",
    "<na>",
    "null",
    "-",
    "--",
    "?",
    ".",
)
# Different values that are looked at to tell how a column is spelled.
LOOKED_AT = 2000
# The share of a column's values that must be numbers or dates for it to be read as such.
MOSTLY = 0.8

_ORNAMENTS = "[$€£¥₹%+'\u2019 \u00a0\u202f]|usd|eur|gbp|chf"
# M is the decimal mark, and G the other one, which groups thousands.
_NUMBER = r"^-?(?:(?:\d+|[1-9]\d?\d?(?:G\d\d\d?)*G\d\d\d)(?:M\d*)?|M\d+)(?:e-?\d+)?$"
_NUMBERS = {m: _NUMBER.replace("M", f"[{m}]").replace("G", f"[{g}]") for m, g in (".,", ",.")}
_TIMES = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p")
_WORDY = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%b %Y", "%B %Y")
_DATES = {
    True: [day + time for day in ("%Y %m %d", "%d %m %Y", "%d %m %y", *_WORDY) for time in _TIMES],
    False: [day + time for day in ("%Y %m %d", "%m %d %Y", "%m %d %y", *_WORDY) for time in _TIMES],
}


def tidy(column: Any) -> Any:
    """Text without its letter case or outer spaces, and with "" for each missing cell."""
    text = column.str.strip_chars().str.to_lowercase().fill_null("")
    return text.zip_with(~text.is_in(MISSING), text.str.slice(0, 0))


def examples(column: Any) -> list[str]:
    """Some of the different values of a text column, tidied."""
    spaced = column.gather_every(max(1, len(column) // (10 * LOOKED_AT))).unique(
        maintain_order=True
    )
    return [text for text in tidy(spaced).unique(maintain_order=True)[:LOOKED_AT].to_list() if text]


def _bare(text: str) -> str:
    return re.sub(
        r"^\((.*)\)$|^(.*)-$", r"-\1\2", re.sub(_ORNAMENTS, "", text).replace("\u2212", "-")
    )


def _number_marks(values: list[str]) -> list[str]:
    """The decimal marks under which most of `values` are numbers. Codes such as 007 are not."""
    bare = [_bare(text) for text in values]
    if any(re.fullmatch(r"0\d+", text) for text in bare):
        return []
    counts = {mark: sum(bool(re.match(_NUMBERS[mark], text)) for text in bare) for mark in ".,"}
    best = max(counts.values())
    return [
        mark for mark, count in counts.items() if count == best and best >= MOSTLY * len(bare) > 0
    ]


@dataclass(frozen=True)
class Spelling:
    """How a table writes numbers and dates. What is `None` is worked out from each column."""

    decimal: str | None = None
    day_first: bool | None = None
    #: Whether 1.234 needs evidence before it is read as a fraction, as in a file with semicolons.
    wary: bool = False

    def informed_by(self, columns: list[list[str]]) -> "Spelling":
        """Settle the decimal mark from those columns' `examples` that allow only one."""
        marks = {found[0] for values in columns if len(found := _number_marks(values)) == 1}
        return replace(self, decimal=marks.pop()) if len(marks) == 1 and not self.decimal else self

    def numbers(self, column: Any, values: list[str]) -> Array | None:
        """The column as floats, with NaN for what is no number; or `None` if most of it is not.

        `values` are its `examples`.
        """
        if not (marks := _number_marks(values)):
            return None
        mark = marks[0] if len(marks) == 1 else self.decimal
        if mark is None:
            doubtful = [text for text in values if "," in text or (self.wary and "." in text)]
            if doubtful:
                raise ValueError(
                    f"In column {column.name!r}, {doubtful[0]} could be a fraction or a number of "
                    "thousands. Give the decimal mark, '.' or ',', as the option decimal."
                )
        text, mark = tidy(column), mark or "."
        if not text.str.contains(r"^(?:-?\d+\.?\d*)?$").all() or mark == ",":
            text = text.str.replace_all(_ORNAMENTS, "").str.replace_all("\u2212", "-", literal=True)
        negative = text.str.contains(r"^\(.*\)$|^.+-$")
        text = text.str.replace_all(r"^\(|\)$|-$", "") if negative.any() else text
        valid = text.str.contains(_NUMBERS[mark])
        text = text.filter(valid).str.replace_all("." if mark == "," else ",", "", literal=True)
        numbers = np.full(len(column), np.nan)
        numbers[valid.to_numpy()] = (
            text.str.replace(",", ".", literal=True).cast(nw.Float64).to_numpy()
        )
        return np.where(negative.to_numpy(), -numbers, numbers)

    @staticmethod
    def looks_like_dates(values: list[str]) -> bool:
        few = values[:20]
        unread = np.isnan(_seconds(few, True)) & np.isnan(_seconds(few, False))
        return bool(few) and 1 - unread.mean() >= MOSTLY

    def dates(self, name: Any, texts: list[str]) -> Array:
        """Seconds since 1970 for each tidied text, with NaN for what is no date."""
        orders = (True, False) if self.day_first is None else (self.day_first,)
        readings = sorted(
            (_seconds(texts, order) for order in orders), key=lambda s: np.isnan(s).sum()
        )
        if np.isnan(readings[0]).sum() == np.isnan(readings[-1]).sum():
            differing = np.flatnonzero(np.nan_to_num(readings[0]) != np.nan_to_num(readings[-1]))
            # Dates with dots are day first wherever they are used.
            if len(differing) and "." not in texts[differing[0]]:
                raise ValueError(
                    f"In column {name!r}, the date {texts[differing[0]]} could have the day or the "
                    "month first. Say which with the option day_first (--day-first, --month-first)."
                )
        return readings[0]


def _seconds(texts: list[str], day_first: bool) -> Array:
    formats, seconds = list(_DATES[day_first]), np.full(len(texts), np.nan)
    for at, text in enumerate(texts):
        moment = None
        if re.match(r"\d{4}-\d\d-\d\d", text):
            with suppress(ValueError):
                moment = datetime.fromisoformat(text.upper())
        elif len(text) < 40 and re.search(r"\d", text):
            words = re.sub(r"(?<=\d)(st|nd|rd|th)\b", "", text)
            words = " ".join(re.split(r"[-/., ]+", words))
            for pattern in formats if words.count(" ") else ():
                with suppress(ValueError):
                    moment = datetime.strptime(words, pattern)
                    formats.insert(
                        0, formats.pop(formats.index(pattern))
                    )  # The next is likely alike.
                    break
        if moment is not None:
            seconds[at] = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return seconds
