"""Recovers the top-level fields of a JSON object, as many as its damage has left.

It walks member by member: forwards from the opening brace, and both ways from a key that only
a result has. Walks run over a mask of the text in which no quote is escaped, so that a string
reads the same backwards as forwards.
"""

import json
import re
from collections import deque
from dataclasses import dataclass, field

# No other event has these at its top level, so they tell a result that was cut before its type.
RESULT_KEYS = frozenset(
    {"result", "is_error", "errors", "earlier_results", "structured_output", "result_index"}
    | {"duration_api_ms", "num_turns", "total_cost_usd", "modelUsage", "permission_denials"}
    | {"stop_reason", "terminal_reason", "api_error_status", "subagent_stats"}
)
_TEXT_KEYS = ("result", "earlier_results", "errors")
_NEVER_THE_AGENTS = ("usage", "modelUsage", "subagent_stats")  # so no decoy is nested in them
_ANCHORS_TRIED = 16  # each try may walk the whole text

_TYPE = rb'"type(?<!\{"type)"\s*:\s*"result"'
_TYPE_ANCHOR = re.compile(_TYPE)
_ANY_ANCHOR = re.compile(_TYPE + rb'|"(?:result|total_cost_usd)"\s*:')
_KEY = re.compile(rb'\s*"([^"\n]*)"\s*:\s*')
_KEY_BACKWARDS = re.compile(rb'\s*:\s*(?:"(\w*)(")?)?')
_SEPARATOR = re.compile(rb"\s*([,{}]|\Z)\s*")
_SIMPLE_VALUE = re.compile(rb'"[^"\n]*+"|[\w.+-]+')
_TOKEN = re.compile(rb'"[^"\n]*+"?|[\[\]{}]')
_STRING = re.compile(rb'"([^"\n]*+)"?')
_ESCAPE = re.compile(r'(\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])|\\(?:u[0-9a-fA-F]*)?|"')
_ID = re.compile(r"[0-9a-f-]{0,36}")
# What may follow an event is `,{` or one `]`. These can only follow a value inside one.
_MORE_JSON = re.compile(
    rb', ?(?:["\[]|(?:-?\d[\d.e+-]*|true|false|null)[,\]])'
    rb"|\]+,|\]\]|\]?\}[\]}]*(?:,|\r?\n|\r?\Z)"
)


@dataclass
class Fields:
    """An object's top-level members. A key whose value was lost is there, with None."""

    values: dict[str, object] = field(default_factory=dict)
    whole: bool = False
    closed: bool = False  # its closing brace was reached
    cut: set[str] = field(default_factory=set)  # the keys whose text is only a part

    @property
    def other_event(self) -> bool:
        kind = self.values.get("type")
        return kind != "result" and (kind is not None or "message" in self.values)

    def joined(self, tail: "Fields") -> "Fields":
        """This start of an object with its end, found beyond the damage."""
        values = self.values | {k: v for k, v in tail.values.items() if v is not None}
        cut = self.cut | tail.cut
        start, end = self.values.get("result"), tail.values.get("result")
        if isinstance(start, str) and "result" in tail.cut:
            if "result" in self.cut:
                values["result"] = f"{start}\n…\n{end}"
            else:
                values["result"] = start
                cut.remove("result")
        return Fields(values, closed=tail.closed, cut=cut)


def read_object(text: bytes, tail: bytes = b"") -> Fields:
    """Reads `text`, which opens an object. With a `tail`, all between the two is lost."""
    readable = not tail
    if readable:
        try:
            return Fields(json.loads(text.decode(errors="replace")), whole=True, closed=True)
        except json.JSONDecodeError:
            readable = False
        except (RecursionError, ValueError):
            pass  # sound JSON, with a value too deep or a number too long for Python
    head, stop = _forwards(text, _mask(text), 1)
    head.whole = readable and head.closed
    if head.closed or head.other_event:
        return head
    unclosed = next(reversed(head.values), None) in _NEVER_THE_AGENTS
    typed = head.values.get("type") == "result"
    end = read_tail(tail or text[stop:], known=typed, unclosed=unclosed)
    return head.joined(end) if end else head


def read_tail(text: bytes, *, known: bool, unclosed: bool = False) -> Fields | None:
    """Finds the end of a result that lost its head.

    If it is `known` to be a result, it need not show its type. If the damage left a value
    `unclosed`, a brace before its members does not prove them nested.
    """
    anchor = _ANY_ANCHOR if known else _TYPE_ANCHOR
    if not anchor.search(text):
        return None
    mask = _mask(text)
    for match in reversed(deque(anchor.finditer(mask), _ANCHORS_TRIED)):
        at = match.start()
        fields, stop = _forwards(text, mask, at)
        if fields.closed and goes_on(text[stop:], wrapped=b"\n" in text[at:stop]):
            continue
        if _backwards(text, mask, at, fields) and not unclosed:
            continue
        if fields.closed or len(fields.values) > 1:  # alone, the words may be a banner's
            return fields
    return None


def past_damage(text: bytes) -> bytes:
    """The rest of an object from where it stops being JSON; next to nothing if it is only cut."""
    try:
        json.loads(text.decode("latin-1"), strict=False)  # one character a byte
    except json.JSONDecodeError as error:
        return text[max(error.pos - 2, 1) :]  # a string that was cut has swallowed the next `{"`
    except (RecursionError, ValueError):
        pass
    return b""


def goes_on(after: bytes, *, wrapped: bool) -> bool:
    """Whether the text after a closing brace shows that it closed only a nested value."""
    near = after[:256]
    return bool(_MORE_JSON.match(b"".join(near.split()) if wrapped else near))


def opens_as_other_event(text: bytes) -> bool:
    """Whether the long start of an object shows it to be no result.

    It does if it names another type, or if a list or object that no result has takes it all up.
    """
    if not text.startswith(b"{"):
        return False
    head, stop = _forwards(text, _mask(text), 1)
    foreign = head.values.keys().isdisjoint({"type", *RESULT_KEYS, *_NEVER_THE_AGENTS})
    return head.other_event or (foreign and text.startswith((b"[", b"{"), stop))


def _mask(text: bytes) -> bytes:
    return text.replace(b"\\\\", b"__").replace(b'\\"', b"__")


def _forwards(text: bytes, mask: bytes, at: int) -> tuple[Fields, int]:
    """Reads the members from `at` on, and says where it had to stop."""
    fields = Fields()
    while key := _KEY.match(mask, at):
        name, start = key[1].decode(errors="replace"), key.end()
        end = _value_end(mask, start)
        after = _SEPARATOR.match(mask, end) if end else None
        if not end or not after or after[1] == b"{":
            fields.values[name] = "result" if mask[start:end] == b'"result"' else None
            if name in _TEXT_KEYS:
                _keep_part(fields, name, text[start:end])
            return fields, end or start
        sound = _keep(fields, name, text[start:end])
        if mask[start] in b"{[" and not (sound and after[1]):
            return fields, start  # if it lost a bracket, it has swallowed its neighbours
        if not after[1] and mask[end - 1 : end].isdigit():
            fields.values[name] = None  # 12 may be what is left of 1200
        at = after.end()
        if after[1] == b"}":
            fields.closed = True
            return fields, after.end(1)
        if name == "result" and mask[at : at + 1] not in (b'"', b""):
            fields.cut.add(name)  # that was a quote and a comma of the report's own
    return fields, at


def _backwards(text: bytes, mask: bytes, anchor: int, fields: Fields) -> bool:
    """Adds the members before `anchor`, and says whether it came to an opening brace."""
    mask, at = mask[:anchor][::-1], 0
    while (before := _SEPARATOR.match(mask, at)) and before[1] == b",":
        start = before.end()
        end = _value_end(mask, start)
        key = _KEY_BACKWARDS.match(mask, end) if end else None
        name = (key[1] or b"")[::-1].decode() if key else ""
        if end and key and key[2]:
            _keep(fields, name, text[anchor - end : anchor - start])
            at = key.end()
            continue
        # A string whose key is lost is the report, unless it may as well be an id.
        string = _STRING.match(mask, start)
        if string and "result" not in fields.values and "result".endswith(name):
            words = _unescape(text[anchor - string.end(1) : anchor - string.start(1)])
            if name or not _ID.fullmatch(words):
                fields.values["result"] = words
                fields.cut |= set() if name else {"result"}
        return False
    return before is not None and before[1] == b"{"


def _value_end(mask: bytes, at: int) -> int | None:
    """Where the value at `at` ends, in a mask that runs either way. None if it never does."""
    if simple := _SIMPLE_VALUE.match(mask, at):
        return simple.end()
    if not mask.startswith((b"{", b"[", b"}", b"]"), at):
        return None
    deeper, depth = (b"{[" if mask[at] in b"{[" else b"}]"), 0
    for token in _TOKEN.finditer(mask, at):
        first = mask[token.start()]
        if first != ord('"'):
            depth += 1 if first in deeper else -1
            if not depth:
                return token.end()
    return None


def _keep(fields: Fields, name: str, value: bytes) -> bool:
    """Keeps what it can of a value, and says whether that was sound JSON."""
    fields.values[name] = None
    try:
        fields.values[name] = json.loads(value.decode(errors="replace"))
    except json.JSONDecodeError:
        if name in _TEXT_KEYS:
            _keep_part(fields, name, value)
        return False
    except (RecursionError, ValueError):
        pass  # too deep or too long for Python, and nothing that we read is either
    return True


def _keep_part(fields: Fields, name: str, value: bytes) -> None:
    """Keeps the words of a damaged string, or list of strings."""
    mask = _mask(value)
    fields.cut.add(name)
    if name != "result":
        strings = _STRING.finditer(mask)
        fields.values[name] = [_unescape(value[s.start(1) : s.end(1)]) for s in strings]
    elif string := _STRING.match(mask):
        fields.values[name] = _unescape(value[1 : string.end(1)])


def _unescape(body: bytes) -> str:
    """Reads the inside of a string, less any character or escape that the damage split."""
    sound = _ESCAPE.sub(lambda escape: escape[1] or "", body.decode(errors="ignore"))
    words: str = json.loads(f'"{sound}"', strict=False)
    return words[:-1] if "\ud800" <= words[-1:] <= "\udbff" else words
