"""Replacing ids, addresses, tokens and identifying values in one text by placeholders."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from string import ascii_uppercase
from urllib.parse import unquote

from lshp_core.embeddings.clustering import ACTION_NAME_WIDTH
from lshp_core.events.event_log import EventLog
from lshp_core.export.id_matching import IdMatcher, Span, ValueMatcher
from lshp_core.export.identifying_values import collect_rare_values, find_common_actions
from lshp_core.text.escaping import truncate_middle

_ADDRESS = re.compile(
    r"[\w.+%'-]+@[\w-]+(?:\.[\w-]+)+"  # e-mail
    r"|(?<![\w.])(?:\d{1,3}\.){3}\d{1,3}(?!\w|\.\d)"  # IPv4
    r"|\b(?:[0-9a-fA-F]{1,4}::?){3,7}(?!\d\d(?![\w:]))[0-9a-fA-F]{1,4}\b"  # IPv6
    r"|(?<=://)[^/@\s]+(?=@)"  # credentials in a URL
)
# A query may hold spaces, so it ends only at one of the words with which views join names.
_QUERY = re.compile(r"(?:\?(?=\S)|[#;](?=[\w.-]+=))((?:\S| (?!or |and |where |→ |· ))+)")
_PARAMETER_VALUE = re.compile(r"(?:^|[&#])(?:[A-Za-z_][\w.\[\]-]{0,30}=)?+([^&#]+)")
_UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
_TOKEN = re.compile(rf"{_UUID}|(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{{12,}}")
_QUOTED = re.compile(r"“(.*?)”(?!\w)|(?<!\w)'(.*?)'(?!\w)", re.DOTALL)
# The tokens of generated sentences: plain words, dates, and numbers too short to be ids.
_PROSE_LIKE = re.compile(r"[^\W\d_]{1,14}(?: [^\W\d_]{1,3})*|[\W\d]{1,6}|\d{4}-\d\d-\d\d|.{1,3}")


class TextRedactor:
    """Gives each sensitive value a unique placeholder, so that distinct names stay distinct."""

    def __init__(self, log: EventLog) -> None:
        """Index the sensitive values of `log`, which must be the full log with its labels."""
        self._log = log
        self._ids = IdMatcher(log)
        self._rare_values = ValueMatcher(collect_rare_values(log))
        self._common_actions = find_common_actions(log)
        self._placeholders: dict[str, str] = {}
        self._placeholder_counts: Counter[str] = Counter()
        self._redacted_names: dict[str, str] = {}
        self._result_counts: Counter[str] = Counter()

    def redact_name(self, name: str) -> str:
        """Redact a string that comes from the log, or that may contain such a string."""
        if name not in self._redacted_names:
            redacted = self._redact_text(self._expand_action_names(name), is_prose=False)
            if redacted is not None:
                self._result_counts[redacted] += 1
                if (count := self._result_counts[redacted]) > 1:
                    redacted += f" ({count})"
            self._redacted_names[name] = name if redacted is None else redacted
        return self._redacted_names[name]

    def redact_prose(self, text: str) -> str:
        """Redact a sentence that LSHP generated, where an id such as "a" or "12" is a word."""

        def redact_quotation(match: re.Match[str]) -> str:
            return match[0][0] + self.redact_name(match[0][1:-1]) + match[0][-1]

        text = _QUOTED.sub(redact_quotation, text)
        return self._redact_text(text, is_prose=True) or text

    def _redact_text(self, text: str, is_prose: bool) -> str | None:
        """Return the redacted `text`, or None if it contains no sensitive value."""
        decoded = unquote(text)
        kinds = dict.fromkeys(self._iter_value_spans(decoded, text, is_prose), "value")
        for start, stop in self._ids.find_spans(decoded):
            if not (is_prose and _PROSE_LIKE.fullmatch(decoded[start:stop])):
                enclosing = [span for span in kinds if span[0] <= start and stop <= span[1]]
                kinds |= dict.fromkeys([(start, stop), *enclosing], "user")
        pieces = []
        position = 0
        for start, stop in sorted(kinds, key=lambda span: (span[0], -span[1])):
            if start >= position:
                placeholder = self._get_placeholder(decoded[start:stop], kinds[start, stop])
                pieces += [decoded[position:start], placeholder]
            position = max(position, stop)
        return "".join([*pieces, decoded[position:]]) if pieces else None

    def _iter_value_spans(self, text: str, original: str, is_prose: bool) -> Iterator[Span]:
        yield from (match.span() for match in _ADDRESS.finditer(text))
        for query in _QUERY.finditer(text):
            for value in _PARAMETER_VALUE.finditer(query[1]):
                if not (is_prose and value[1].startswith(("[value ", "[user "))):
                    yield query.start(1) + value.start(1), query.start(1) + value.end(1)
        if original in self._common_actions:
            return
        yield from (match.span() for match in _TOKEN.finditer(text))
        for start, stop in self._rare_values.iter_spans(text):
            # A plain word that names an action is shown, even if a column repeats it.
            is_full_match = (start, stop) == (0, len(text)) and original not in self._log.actions
            is_cell = not is_prose and (
                is_full_match or text[:start].endswith(("= ", "is ", "not "))
            )
            if is_cell or not _PROSE_LIKE.fullmatch(text[start:stop]):
                yield start, stop

    def _expand_action_names(self, text: str) -> str:
        """Restore the truncated actions in a map group's name, so that sensitive values match."""
        if "…" in text:
            for short_name, action in self._actions_by_short_name.items():
                text = text.replace(short_name, action)
        return text

    @cached_property
    def _actions_by_short_name(self) -> dict[str, str]:
        long_actions = self._log.actions[self._log.actions.str.len() > ACTION_NAME_WIDTH]
        return {truncate_middle(action, ACTION_NAME_WIDTH): action for action in long_actions}

    def _get_placeholder(self, secret: str, kind: str) -> str:
        """Return the placeholder of `secret`. It uses letters, as a number could be a user id."""
        if (key := secret.lower()) not in self._placeholders:
            self._placeholder_counts[kind] += 1
            number = self._placeholder_counts[kind]
            letters = ""
            while number:
                number, index = divmod(number - 1, len(ascii_uppercase))
                letters = ascii_uppercase[index] + letters
            self._placeholders[key] = f"[{kind} {letters}]"
        return self._placeholders[key]
