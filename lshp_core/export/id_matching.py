"""Finding users' ids inside names, such as /profile/alice."""

import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from urllib.parse import unquote

import numpy as np

from lshp_core.events.event_log import EventLog
from lshp_core.export.identifying_values import collect_user_ids

type Span = tuple[int, int]

_TOKEN = re.compile(r"[^\W\d_]+|\d+|.", re.DOTALL)
_PERSON = r"(?:profile|user|uid|member|account|author|customer|student|learner|people|u)s?(?:_?id)?"
_PERSON_PREFIX = re.compile(rf"(?<![a-z]){_PERSON}[\W_]{{0,2}}$", re.IGNORECASE)
# In a path or a query this is an id even if it is not in the log, which may be a sample.
_URL_ID = re.compile(rf"(?<=[/?&]){_PERSON}[/=]([^/?&#\s]*\d[^/?&#\s]*)", re.IGNORECASE)
_FILE_SUFFIX = re.compile(r"\.(csv|tsv|txt|log|jsonl?|ndjson|parquet|xls[xb]?|ods|gz|zip)\b")
# A short number with many ids near it may be "Step 12" as well as user 12.
_MAX_SHORT_DIGITS = 5
_MIN_NEARBY_IDS = 5
_NEARBY_RADIUS = 50
_MIN_PERSONAL_PAGES = 2
_MIN_LIFT = 3


class ValueMatcher:
    """Finds lower-case values in a text, where they are not part of a longer word or number."""

    def __init__(self, values: set[str]) -> None:
        self._values = values
        self._lengths = set(map(len, values))

    def iter_spans(self, text: str) -> Iterator[Span]:
        boundaries = [0, *(token.end() for token in _TOKEN.finditer(text))]
        boundary_set = set(boundaries)
        for start in boundaries:
            for length in self._lengths:
                stop = start + length
                if stop in boundary_set and text[start:stop].lower() in self._values:
                    yield start, stop


class IdMatcher:
    def __init__(self, log: EventLog) -> None:
        self._log = log
        ids = collect_user_ids(log).str.lower()
        self._matcher = ValueMatcher(set(ids))
        is_short_number = ids.str.fullmatch(rf"[0-9]{{1,{_MAX_SHORT_DIGITS}}}")
        self._short_numbers = np.sort(ids[is_short_number].astype(int))

    def find_spans(self, text: str) -> list[Span]:
        spans = [span for span in self._matcher.iter_spans(text) if self._is_id(text, *span)]
        return spans + [match.span(1) for match in _URL_ID.finditer(text)]

    def _is_id(self, text: str, start: int, stop: int) -> bool:
        prefix = text[:start]
        suffix = text[stop:]
        return bool(
            not self._is_ambiguous_number(text[start:stop])
            or _PERSON_PREFIX.search(prefix)
            or (not prefix and _FILE_SUFFIX.match(suffix))
            or (prefix, suffix) in self._personal_page_templates
        )

    def _is_ambiguous_number(self, text: str) -> bool:
        if not (text.isascii() and text.isdigit() and len(text) <= _MAX_SHORT_DIGITS):
            return False
        bounds = [int(text) - _NEARBY_RADIUS, int(text) + _NEARBY_RADIUS]
        low, high = np.searchsorted(self._short_numbers, bounds)
        return bool(high - low >= _MIN_NEARBY_IDS)

    @cached_property
    def _personal_page_templates(self) -> set[tuple[str, str]]:
        """The prefix and suffix around a number, in actions done by the user with that id."""
        log = self._log
        pages_by_template = defaultdict(list)
        for code, name in enumerate(map(unquote, log.actions)):
            for number in re.finditer(r"[0-9]+", name):
                template = name[: number.start()], name[number.end() :]
                pages_by_template[template].append((code, number[0]))
        did_action = log.counts.sign()
        # Under independence, P(user did action) is about the user's share times the action's users.
        user_shares = did_action.sum(axis=1) / did_action.nnz
        users_per_action = did_action.sum(axis=0)
        templates = set()
        for template, pages in pages_by_template.items():
            if len(pages) < _MIN_PERSONAL_PAGES:
                continue
            users = log.users.get_indexer([user for _, user in pages])
            codes = np.array([code for code, _ in pages])[users >= 0]
            users = users[users >= 0]
            if len(codes) >= _MIN_PERSONAL_PAGES:
                expected = np.minimum(user_shares[users] * users_per_action[codes], 1).sum()
                threshold = max(_MIN_PERSONAL_PAGES, _MIN_LIFT * expected, len(codes) / 4)
                if did_action[users, codes].sum() >= threshold:
                    templates.add(template)
        return templates
