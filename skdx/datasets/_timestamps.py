"""Timestamps in manifest cells and in file names."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta, timezone

import pandas as pd
from dateutil import parser

from skdx.errors import InputError

_YEAR = r"(?:19[7-9]|20\d)\d"
_MONTH_NAME = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}"
# In 2024/03/14.03.2024, the date is the file name and not the directories before it.
_YEAR_FIRST = (
    rf"(?P<year>{_YEAR})(?P<mark>[-./_])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)"
    r"(?!\d|[-._]\d\d?[-._](?P=year))"
)
_COMPACT = (
    rf"(?P<compact>{_YEAR}(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01]))"
    r"(?=(?:\d{9}|\d{6}|\d{4})?(?!\d))"
)
_YEAR_LAST = r"(?P<first>\d\d?)(?P<mark2>[-./_]) ?(?P<second>\d\d?)(?P=mark2) ?(?P<year2>{})(?!\d)"
_NAMED = (
    rf"(?P<named>\d\d?[-_ ]?{_MONTH_NAME}[-_ ]?{_YEAR}|{_MONTH_NAME}[-_ ]\d\d?,?[-_ ]{_YEAR})(?!\d)"
)
_UNIX = r"(?P<unix>1\d{9}(?:\d{3}|\d{6}|\d{9}|[.,]\d+)?)(?!\d)"
_CELL_DATE = re.compile(
    rf"(?<![\d:])(?:{_YEAR_FIRST}|{_COMPACT}|{_YEAR_LAST.format(r'\d{4}|\d\d')}|{_UNIX})", re.I
)
# A two-digit year in a file name cannot be told from other numbers.
_NAME_DATE = re.compile(
    rf"(?<!\d)(?:{_YEAR_FIRST}|{_COMPACT}|{_YEAR_LAST.format(_YEAR)}|{_NAMED}|{_UNIX})", re.I
)
_CLOCK = (
    r"(?P<hour>\d\d?)(?:h|(?P<sep>[-:._]))(?P<minute>\d\d)"
    r"(?:(?:m|(?P=sep))(?P<sec>\d\d)s?(?:[.,](?P<fraction>\d+))?|m)?"
)
_PACKED_CLOCK = r"(?P<packed>\d{9}|\d{6}|\d{4})(?:[.,](?P<packed_fraction>\d+))?"
_TIME = re.compile(
    rf"(?:[-_.,/ T]*(?:at )?)(?:{_CLOCK}|{_PACKED_CLOCK})"
    r"(?P<suffix>(?:[ _]?[ap]m)?(?:z|\+\d\d:?\d\d)?)(?![a-z\d])",
    re.I,
)
# A time in a file name whose date is in the directory name.
_DETACHED_TIME = re.compile(r"(?<![^\W_])(?:\d\d([-:._])\d\d\1\d\d|\d{6})(?![^\W_])")
_SERIAL_DATE = re.compile(r"[2-7]\d{4}(?:[.,]\d+)?")
_SERIAL_EPOCH = datetime(1899, 12, 30)
_EXAMPLE = "write it as 2024-03-25 14:30:00"


def parse_timestamps(cells: pd.Series, day_first: bool | None) -> pd.Series:
    """Parse a manifest column that is indexed by line number. Empty cells become NaT."""
    locations = [f"line {line}" for line in cells.index]
    texts = cells.str.strip().tolist()
    matches = [_CELL_DATE.search(text) for text in texts]
    day_first = _resolve_day_first(matches, locations, day_first)
    timestamps = []
    for text, match, location in zip(texts, matches, locations, strict=True):
        try:
            timestamps.append(_parse_cell(text, match, day_first) if text else None)
        except (ValueError, OverflowError) as error:
            reason = f"{location}: timestamp = {text!r} is not a date; {_EXAMPLE}."
            raise InputError(reason, parameter="timestamp") from error
    return _to_series(timestamps, locations).set_axis(cells.index)


def extract_timestamps(paths: Sequence[str], day_first: bool | None) -> tuple[pd.Series, list[str]]:
    """Return the timestamp in each relative path (or NaT), and the paths without it or a suffix."""
    stems = [re.sub(r"\.[a-z]\w*$", "", path, flags=re.I) for path in paths]
    # The last date is the file's own; an earlier one may be that of a directory.
    matches = [next(reversed([*_NAME_DATE.finditer(stem)]), None) for stem in stems]
    day_first = _resolve_day_first(matches, paths, day_first)
    times = [match and _find_time(match) for match in matches]
    # If one file's digits are not a time of day, all digits of that length are counters.
    counter_lengths = {len(t["packed"]) for t in times if t and t["packed"] and not _is_clock(t)}
    timestamps: list[datetime | None] = []
    remainders = []
    for stem, match, time in zip(stems, matches, times, strict=True):
        if time and len(time["packed"] or "") in counter_lengths:
            time = None
        try:
            timestamps.append(match and _parse_text(_format_iso(match, time, day_first)))
        except ValueError, OverflowError:
            timestamps.append(None)
        if match and timestamps[-1]:
            stem = stem[: time.start()] + "_" + stem[time.end() :] if time else stem
            stem = _NAME_DATE.sub("_", stem)
        remainders.append(stem)
    return _to_series(timestamps, paths), remainders


def _find_time(date_match: re.Match[str]) -> re.Match[str] | None:
    text, end = date_match.string, date_match.end()
    if date_match["unix"]:
        return None
    detached = _DETACHED_TIME.search(text, end) if "/" in text[end:] else None
    return _TIME.match(text, end) or (detached and _TIME.match(text, detached.start()))


def _resolve_day_first(
    matches: Sequence[re.Match[str] | None], locations: Sequence[str], day_first: bool | None
) -> bool:
    """Infer one day-month order for all dates, from those with a number above 12."""
    dates = [
        (f"{location}: {match[0]!r}", int(match["first"]), int(match["second"]), match["year2"])
        for match, location in zip(matches, locations, strict=True)
        if match and match["first"]
    ]
    if day_first is not None or not dates:
        return bool(day_first)
    day_month = next((text for text, first, _, _ in dates if first > 12), None)
    month_day = next((text for text, _, second, _ in dates if second > 12), None)
    ambiguous = next((text for text, first, second, _ in dates if first != second), None)
    remedy = "Write dates as year-month-day (2024-03-25)"
    if day_month and month_day:
        reason = f"{day_month} has the day first, but {month_day} has the month first. {remedy}."
        raise InputError(reason, parameter="timestamp")
    remedy += ", or set day_first (--day-first or --month-first)."
    if ambiguous and not (day_month or month_day):
        reason = f"{ambiguous} is ambiguous: the day or the month may be first. {remedy}"
        raise InputError(reason, parameter="day_first")
    # In a series of dates, the day changes more often than the year.
    years = {year for _, _, _, year in dates}
    may_be_days = all(1 <= int(year) <= 31 for year in years)
    if day_month and may_be_days and len(years) > len({first for _, first, _, _ in dates}):
        reason = f"{day_month} is ambiguous: the day or the year may be first. {remedy}"
        raise InputError(reason, parameter="day_first")
    return bool(day_month)


def _parse_cell(text: str, match: re.Match[str] | None, day_first: bool) -> datetime:
    if _SERIAL_DATE.fullmatch(text):  # A spreadsheet's count of days.
        return _SERIAL_EPOCH + timedelta(seconds=round(float(text.replace(",", ".")) * 86_400))
    if match is None:
        if not re.search(_MONTH_NAME, text, re.I):
            raise ValueError("no date")
        return _parse_text(text)
    time = None if match["unix"] else _TIME.match(text, match.end())
    before, after = text[: match.start()], text[(time or match).end() :]
    iso = _format_iso(match, time, day_first)
    return _parse_text(f"{iso}{after} {before}".strip())


def _format_iso(match: re.Match[str], time: re.Match[str] | None, day_first: bool) -> str:
    """Rewrite a matched date and time in ISO 8601, followed by any AM, PM or zone."""
    if digits := match["unix"]:
        seconds = float(f"{digits[:10]}.{digits[10:].lstrip('.,')}")
        return datetime.fromtimestamp(seconds, UTC).isoformat()
    if match["year"]:
        day = date(int(match["year"]), int(match["month"]), int(match["day"]))
    elif match["compact"]:
        day = date.fromisoformat(match["compact"])
    elif match["first"]:
        numbers = [int(match["first"]), int(match["second"])]
        year = parser.parserinfo().convertyear(int(match["year2"]))
        day = date(year, *(numbers[::-1] if day_first else numbers))
    else:
        day = parser.parse(match["named"].replace("_", " ")).date()
    if time is None:
        return day.isoformat()
    return f"{day} {_format_clock(time)}{time['suffix'].lstrip('_').upper()}"


def _format_clock(time: re.Match[str]) -> str:
    if digits := time["packed"]:
        fields = digits[:2], digits[2:4], digits[4:6], digits[6:] or time["packed_fraction"]
    else:
        fields = time["hour"], time["minute"], time["sec"], time["fraction"]
    return "{:0>2}:{}:{:0>2}.{:0<6}".format(*(field or "" for field in fields))


def _is_clock(time: re.Match[str]) -> bool:
    return re.match(r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d", _format_clock(time)) is not None


def _parse_text(text: str) -> datetime:
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        # dateutil reads GMT+1 as POSIX does, with the opposite sign.
        text = re.sub(r"(?:UTC|GMT)(?=[-+])", "", text)
    # dateutil fills missing fields from the default, so two defaults reveal an incomplete date.
    first, second = (
        parser.parse(text, default=default, tzinfos=_get_timezone)
        for default in (datetime(2000, 1, 1), datetime(2004, 3, 2))
    )
    if first != second:
        raise ValueError("incomplete date")
    return first


def _get_timezone(name: str | None, offset: int | None) -> timezone | None:
    """Abbreviations such as CST are ambiguous, so such a timestamp stays in local time."""
    return None if offset is None else timezone(timedelta(seconds=offset))


def _to_series(timestamps: Sequence[datetime | None], locations: Sequence[str]) -> pd.Series:
    """Keep a UTC offset that all timestamps share; convert different offsets to UTC."""
    pairs = zip(timestamps, locations, strict=True)
    offsets = {timestamp.utcoffset(): location for timestamp, location in pairs if timestamp}
    if None in offsets and len(offsets) > 1:
        naive = offsets.pop(None)
        raise InputError(
            f"{next(iter(offsets.values()))} has a time zone, but {naive} has none. "
            "Give a UTC offset in all timestamps or in none.",
            parameter="timestamp",
        )
    return pd.Series(pd.to_datetime(list(timestamps), utc=len(offsets) > 1).as_unit("us"))
