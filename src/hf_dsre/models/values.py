"""Dates and numbers: finding them in text, and the one form that each has as an id."""

import re
from collections.abc import Iterator
from decimal import Decimal
from functools import cache, lru_cache
from typing import NamedTuple

try:
    from babel import Locale, UnknownLocaleError, numbers
except ImportError:  # a checkpoint's own code runs without the package, and values then stay as they are written
    HAS_PARSERS = False
else:
    HAS_PARSERS = True

XSD = "http://www.w3.org/2001/XMLSchema#"
_CACHED = 100_000
_ISO_DATE = re.compile(r"\+?(\d{4}-(?:0[1-9]|1[0-2]))(-(?:0[1-9]|[12]\d|3[01]))?(?:T00:00:00)?Z?")
_PLAIN_NUMBER = re.compile(r"\+?(0|[1-9]\d{0,29})(\.\d{1,30})?")
_WRITTEN_NUMBER = re.compile(r"(?<![\w.,])\d{1,30}(?:[.,'’\u00a0\u202f]\d{1,30}){1,9}(?![\w.,]?\d)")
_YEAR = re.compile(r"(?<!\d)\d{4}(?!\d)")
_DAY = r"\d{1,2}(?:st|nd|rd|th|er|º|\.)?"
_BEFORE_YEAR, _AFTER_YEAR = 40, 20  # characters of a date


class Value(NamedTuple):
    id: str
    datatype: str

    @property
    def is_date(self) -> bool:
        return self.datatype in (f"{XSD}date", f"{XSD}gYearMonth")


def stored_value(text: str) -> Value | None:
    """As a KB writes it: `1867-11-07`, perhaps with a time of midnight, or `1234.5`."""
    if date := _ISO_DATE.fullmatch(text):
        return Value(date[1] + date[2], f"{XSD}date") if date[2] else Value(date[1], f"{XSD}gYearMonth")
    return _number(Decimal(text)) if _PLAIN_NUMBER.fullmatch(text) else None


def _number(number: Decimal) -> Value:
    written = f"{number:f}"
    written = written.rstrip("0").rstrip(".") if "." in written else written
    return Value(written, f"{XSD}decimal" if "." in written else f"{XSD}integer")


def written_value(text: str, language: str) -> Value | None:
    """The value that all of this text is, if it is one."""
    if not (HAS_PARSERS and any(map(str.isdigit, text))):
        return None
    if _date_pattern(language).fullmatch(text):
        return _parsed_date(text, language)
    return _parsed_number(text, language) if _WRITTEN_NUMBER.fullmatch(text) else stored_value(text)


def find_dates(text: str, language: str) -> Iterator[tuple[int, int, Value]]:
    """Those with a year and a month."""
    pattern, done = _date_pattern(language), 0
    for year in _YEAR.finditer(text):
        found = pattern.search(text, max(done, year.start() - _BEFORE_YEAR), year.end() + _AFTER_YEAR)
        if found and found.start() <= year.start():
            done = found.end()
            if value := _parsed_date(found[0], language):
                yield *found.span(), value


def find_numbers(text: str, language: str) -> Iterator[tuple[int, int, Value]]:
    """Those with a separator. Any other is written as a KB has it."""
    for found in _WRITTEN_NUMBER.finditer(text):
        if value := _parsed_number(found[0], language):
            yield *found.span(), value


@cache
def _locale(language: str) -> "Locale":
    try:
        return Locale.parse(language)
    except UnknownLocaleError:
        return Locale("en")


@cache
def _date_pattern(language: str) -> re.Pattern[str]:
    """It only picks what is worth the parser's time. 03/04/2020 has two readings, and is left as it is written."""
    widths = (use[width] for use in _locale(language).months.values() for width in ("wide", "abbreviated"))
    names = {name.rstrip(".").removeprefix("de ") for names in widths for name in names.values() if name[0].isalpha()}
    month = rf"(?:{'|'.join(map(re.escape, sorted(names | {'Sept'}, key=len, reverse=True)))})\.?"
    gap = r"(?:\s*,\s*|\s+(?:(?:of|de|del)\s+)?)"
    forms = [
        rf"(?:{_DAY}{gap})?{month}{gap}(?:{_DAY}{gap})?\d{{4}}",
        r"\d{4}\s?[年년]\s?\d{1,2}\s?[月월](?:\s?\d{1,2}\s?[日일])?",
        r"\d{4}-\d\d-\d\d",
        *([r"\d{1,2}\.\d{1,2}\.\d{4}"] if language != "en" else []),
    ]
    return re.compile(rf"(?<![a-z\d])(?:{'|'.join(forms)})(?!\d)", re.IGNORECASE)


@lru_cache(_CACHED)
def _parsed_date(text: str, language: str) -> Value | None:
    if re.search("[年년]", text):  # the order is the text's own
        return stored_value("-".join(part.zfill(2) for part in map(str, map(int, re.findall(r"\d+", text)))))
    if value := stored_value(text):
        return value
    try:
        from dateparser.date import DateDataParser  # late, as it takes a quarter of a second

        settings = {"PARSERS": ["absolute-time"], "REQUIRE_PARTS": ["month", "year"]}
        parsed = DateDataParser([language], settings=settings).get_date_data(" ".join(text.replace(",", " ").split()))
    except (ImportError, ValueError):  # or it lacks the language
        return None
    if not parsed.date_obj:
        return None
    day = parsed.date_obj.date().isoformat()
    return stored_value(day if len(re.findall(r"\d+", text)) > 1 else day[:7])


@lru_cache(_CACHED)
def _parsed_number(text: str, language: str) -> Value | None:
    try:
        return _number(numbers.parse_decimal(text, _locale(language), strict=True))
    except numbers.NumberFormatError:
        return None
