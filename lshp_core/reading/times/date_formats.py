"""Infer the strptime format of a single date string."""

import re
from functools import lru_cache
from typing import NamedTuple

from lshp_core.reading.times.months import translate_date

DAY_FIRST, MONTH_FIRST, YEAR_FIRST = ORDERS = ("day-first", "month-first", "year-first")

_MONTHS = "january february march april may june july august september october november december"
_WEEKDAYS = "monday tuesday wednesday thursday friday saturday sunday"
_DIRECTIVES_BY_NAME = (
    dict.fromkeys(_MONTHS.split(), "%B")
    | dict.fromkeys(_WEEKDAYS.split(), "%A")
    | {name[:3]: "%b" for name in _MONTHS.split()}
    | {name[:3]: "%a" for name in _WEEKDAYS.split()}
)
_FILLER_WORDS = {
    "st",
    "nd",
    "rd",
    "th",
    "t",
    "at",
    "of",
    "uhr",
    "h",
    "年",
    "月",
    "日",
    "년",
    "월",
    "일",
}
_ZONE_HOURS = {
    name: hours
    for hours, names in {
        0: "Z UTC GMT UT WET", 1: "CET BST WEST MEZ", 2: "CEST EET MESZ SAST", 3: "EEST MSK",
        8: "SGT HKT AWST", 9: "JST KST", 10: "AEST", 11: "AEDT", 12: "NZST", 13: "NZDT",
        -3: "BRT", -4: "EDT", -5: "EST CDT", -6: "CST MDT", -7: "MST PDT", -8: "PST AKDT",
        -9: "AKST", -10: "HST",
    }.items()
    for name in names.split()
}  # fmt: skip

_CLOCK_SUFFIX = r"""
    (?P<meridiem>[\s\u202f\xa0]*[ap]\.?\s?m\b\.?)?
    (?:(?P<space>\s*)(?:
        (?P<prefix>GMT|UTC)?(?P<offset>[+-]\d{1,2}(?::?\d\d)?)(?!\d)
        (?P<note>\s*[(\[].*[)\]]|\ (?-i:[A-Z]{3,4}))?
        | (?P<region>[A-Z][a-z]+/[\w/-]+)
        | (?P<zone>Z|(?-i:[A-Z]{2,4})|utc|gmt)(?![\w/-])
    ))?
"""
_CLOCKS = [
    re.compile(clock + _CLOCK_SUFFIX, re.VERBOSE | re.IGNORECASE | re.ASCII)
    for clock in (
        r"(?<![\d+])\d{1,2}(?P<separator>:)(?P<minute>\d\d?)"
        r"(?P<second>:\d\d?(?P<fraction>[.,:]\d{1,9})?)?",
        r"(?:(?<=\d\d[\sT_])|(?<=[-/.]\d{4}:))\d{1,2}(?P<separator>[.h-])(?P<minute>\d\d)"
        r"(?P<second>[.-]\d\d(?P<fraction>[.,]\d{1,9})?)?(?![\d.])",
        r"(?:(?<=^\d{8})|(?<=^\d{8}[\sT_-]))\d\d(?P<separator>)(?P<minute>\d\d)?"
        r"(?P<second>\d\d(?P<fraction>[.,]\d{1,9})?)?(?!\d)",
        r"(?:(?<=[-/.]\d\d[\sT])|(?<=[-/.]\d{4}\s))\d{1,2}(?P<separator>)(?P<minute>)"
        r"(?P<second>)(?P<fraction>)(?=$|Z|\s*[ap]m|\ UTC)",
    )
]
_CLOCK_ONLY = re.compile(
    r"\d{1,2}:\d\d(:\d\d([.,]\d+)?)?\s*([ap]\.?m\.?)?\s*(Z|UTC|[+-][\d:]+)?", re.I
)
_MONTH_NAME_CANDIDATE = re.compile(
    r"\b\d\d?(\W{1,2}|er | de )[^\W\d_]{3}.*\d\d|^\d{4}\W+[^\W\d_]{3}.*\d"
)
MIDNIGHT = r"[ T](0?0:00(:00(\.0+)?)?|12:00(:00)? AM)$"
NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)


class DateFormat(NamedTuple):
    """A date format. `ambiguous_field_count` counts the numeric fields of undetermined order."""

    template: str  # strptime format, with \1 to \3 as placeholders for the ambiguous fields
    ambiguous_field_count: int = 0
    rewrites: tuple[tuple[str, str], ...] = ()  # (old, new) replacements applied before parsing
    offset: int | None = None  # UTC offset in seconds; None if the text has no time zone
    zone: str | None = None  # time zone abbreviation as it appears in the text
    is_translated: bool = False  # the other fields describe the text after `translate_date`

    @property
    def has_clock(self) -> bool:
        return bool(re.search("%[HI]", self.template))

    @property
    def has_year(self) -> bool:
        return self.ambiguous_field_count == 3 or bool(re.search("%[Yy]", self.template))

    def to_pattern(self, order: str) -> str:
        fields = {DAY_FIRST: "dmy", MONTH_FIRST: "mdy", YEAR_FIRST: "ymd"}[order]
        fields = fields if self.ambiguous_field_count == 3 else fields.replace("y", "")
        return self.template.translate(
            {placeholder: "%" + field for placeholder, field in enumerate(fields, 1)}
        )


def is_clock(text: str) -> bool:
    return bool(_CLOCK_ONLY.fullmatch(text))


@lru_cache(maxsize=4096)
def infer_date_format(text: str) -> DateFormat | None:
    """Return the format of a date with an optional time of day, or None if `text` is no date."""
    text = text.strip()
    if not 4 < len(text) < 80 or not text.replace("\u202f", "").replace("\xa0", "").isprintable():
        return None
    if (date_format := _infer_english_format(text)) or not _MONTH_NAME_CANDIDATE.search(text):
        return date_format
    date_format = _infer_english_format(translate_date(text))
    return date_format and date_format._replace(is_translated=True)


def _infer_english_format(text: str) -> DateFormat | None:
    clock = next(filter(None, (pattern.search(text) for pattern in _CLOCKS)), None)
    date = _infer_date_part_format(
        text[: clock.start()] + "\0" + text[clock.end() :] if clock else text
    )
    if date is None or clock is None:
        return date if date and (date.has_year or not date.ambiguous_field_count) else None
    time = _infer_clock_format(clock)
    return time._replace(
        template=date.template.replace("\0", time.template),
        ambiguous_field_count=date.ambiguous_field_count,
        rewrites=date.rewrites + time.rewrites,
    )


def _infer_clock_format(clock: re.Match[str]) -> DateFormat:
    template = "%I" if clock["meridiem"] else "%H"
    rewrites = []
    if clock["minute"]:
        template += clock["separator"] + "%M"
    if clock["second"]:
        template += clock["second"][: len(clock["separator"])] + "%S"
    if clock["fraction"]:
        template += clock["fraction"][0] + ("%f" if len(clock["fraction"]) <= 7 else "%n")
    if meridiem := clock["meridiem"]:
        normalized_meridiem = " " + meridiem.strip()[0] + "m"
        template += " %p"
        if meridiem.lower() != normalized_meridiem.lower():
            rewrites.append((meridiem, normalized_meridiem))

    offset = None
    zone = clock["zone"]
    if offset_text := clock["offset"]:
        match = re.fullmatch(r"[+-](\d\d?):?(\d\d)?", offset_text)
        hours, minutes = match.groups()  # type: ignore[union-attr]
        if len(hours) == 2:
            offset = 0
            offset_text = "%z"
        else:
            offset = int(offset_text[0] + "1") * (int(hours) * 3600 + int(minutes or 0) * 60)
        zone_suffix = (clock["note"] or "").replace("%", "%%")
        template += clock["space"] + (clock["prefix"] or "") + offset_text + zone_suffix
    elif clock["region"]:
        offset = 0
        template = template + clock["space"] + "%Z"
    elif zone:
        hours_east = _ZONE_HOURS.get(zone.upper())
        offset = None if hours_east is None else hours_east * 3600
        template += clock["space"] + zone
    return DateFormat(template, 0, tuple(rewrites), offset, zone)


def _infer_date_part_format(text: str) -> DateFormat | None:
    tokens = re.findall(r"[0-9]+|[^\W\d_]+|.", text, re.DOTALL)
    number_indices = []
    rewrites = []
    for index, token in enumerate(tokens):
        if token.isascii() and token.isdigit():
            number_indices.append(index)
        elif token.lower() == "sept":
            tokens[index] = "%b"
            rewrites.append((token, "Sep"))
        elif token.lower() in _DIRECTIVES_BY_NAME:
            tokens[index] = _DIRECTIVES_BY_NAME[token.lower()]
        elif token.lower() not in _FILLER_WORDS and not re.fullmatch(r"[\s\0\-/.,:_'\[\]]", token):
            return None

    # Shape codes: n is a number of 1 or 2 digits, Y of 4 digits, and 8 a date as YYYYMMDD.
    shape = "".join(
        {1: "n", 2: "n", 4: "Y", 8: "8"}.get(len(tokens[i]), "?") for i in number_indices
    )
    if "%b" in tokens or "%B" in tokens:
        fields = {"nY": "%d %Y", "Yn": "%Y %d", "nn": "%d %y", "n": "%d"}.get(shape)
    elif shape == "8":
        fields = (
            "%Y%m%d"
            if re.fullmatch(r"(19|20|99)\d\d[01]\d[0-3]\d", tokens[number_indices[0]])
            else None
        )
    else:
        fields = {"Ynn": "%Y %m %d", "nnY": "\1 \2 %Y", "nnn": "\1 \2 \3", "nn": "\1 \2"}.get(shape)
    if fields is None:
        return None
    for index, field in zip(number_indices, fields.split(" "), strict=True):
        tokens[index] = field
    return DateFormat(
        "".join(tokens), sum(placeholder in fields for placeholder in "\1\2\3"), tuple(rewrites)
    )
