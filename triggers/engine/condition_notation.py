"""Reads and writes conditions as text. What could be meant in two ways is refused, and quotes settle it."""

import json
import re
from collections.abc import Iterator
from typing import NotRequired, TypedDict

from django.core.exceptions import ValidationError

from orchestrator.config import documents
from orchestrator.config.json import parse_json

ORDER_OPERATORS = ("<=", ">=", "<", ">")
TEXT_OPERATORS = ("contains", "starts_with")
OPERATORS_WITHOUT_VALUE = ("empty", "not_empty")
OPERATORS = ("=", "!=", *ORDER_OPERATORS, *TEXT_OPERATORS, "in", *OPERATORS_WITHOUT_VALUE)
ALIASES = {"==": "=", "<>": "!=", "≠": "!=", "≤": "<=", "≥": ">="}
NUMBER = re.compile(r"[-+]?\d{1,100}(\.\d+)?([eE][-+]?\d{1,3})?")

# Text from a word processor or a chat has typographic quotes.
_QUOTES = "\"'\u201c\u201d\u201e\u2018\u2019"
# A quote opens a text only at the start of a word, so that O'Brien needs none.
_QUOTED = re.compile(
    r"(?<![^\s=<>≠≤≥,:\[({])"
    r'(?:"(?:[^"\\]|\\.)*+"'
    r"|['\u2018].{0,2000}?['\u2019](?![^\s=<>!,\])])"
    r"|[\u201c\u201d\u201e].{0,2000}?[\u201c\u201d])"
)
# An operator that is a word needs spaces around it. One that is a symbol does not.
_OPERATOR = re.compile(r"==|<>|!=|<=|>=|[=<>≠≤≥]|(?<=\s)(?:contains|starts_with|in|empty|not_empty)(?!\S)")
_JOINER = re.compile(r"(?<!\S)(?:and|or)(?!\S)|&&|\|\|", re.IGNORECASE)
_VALUE_COMES_NEXT = re.compile(r"[=,]\s*$")
_JOINER_WORDS = {"&&": "and", "||": "or"}
# Other notations use these words for logic or as operators.
_KEYWORDS = ("not", "is", "if", "where", "like", "between", "equals", "matches", "ends_with")
_KEYWORD = re.compile(rf"(?<!\S)(?:{'|'.join(_KEYWORDS)}|{'|'.join(_KEYWORDS).upper()})(?!\S)")
_PLAIN_FIELD = re.compile(r"[\w.-]+")
_CALCULATION = re.compile(r"\s[+*]\s|^(len|length|size|lower|upper|trim|abs|round)\(", re.IGNORECASE)
# A form may have a field such as lines[0][sku], so brackets alone are no sign of this.
_JSON_PATH = re.compile(r"^\$\.|\[\d+\]\.")
_RELATIVE_TIME = re.compile(r"(now|today|yesterday|tomorrow|current_date)\b.*", re.IGNORECASE)
_SPACED_SYMBOL = re.compile(r"(^|\s)[=<>!≠≤≥]{1,3}\s")
_NUMBER_WITH_COMMA = re.compile(r"[-+]?\d[\d.]*,[\d.,]+")
# These have digits, and are still in the right order as text: an ISO date, a time of day, and a code such as INV-7.
_ORDERED_TEXT = re.compile(r"\d{4}-\d\d(-\d\d([T ][\d:.+Z -]+)?)?|\d\d:\d\d(:\d\d)?|[^\W\d][\w.-]*|\D*")


class Condition(TypedDict):
    field: str
    op: str
    value: NotRequired[object]


class ParsedConditions(list[Condition]):
    """Remembers the word between the conditions of one line, so that it can be checked against `match`."""

    joiner = ""


def format_condition(condition: Condition) -> str:
    field = condition["field"]
    is_plain = _PLAIN_FIELD.fullmatch(field) and not _OPERATOR.search(f" {field}") and not _JOINER.match(field)
    if not is_plain or field.lower() in _KEYWORDS:
        field = json.dumps(field, ensure_ascii=False)
    line = f"{field} {condition['op']}"
    if "value" in condition:
        line += f" {json.dumps(condition['value'], ensure_ascii=False)}"
    return line


def parse_conditions(text: str) -> ParsedConditions:
    conditions = ParsedConditions()
    # `splitlines` would also split at characters that a quoted text may contain.
    for line in re.split(r"[\r\n]", text):
        if not line.strip():
            continue
        # The console prints this word before the conditions.
        parts = list(_split_line(re.sub(r"^where\s+(?=[\w\"])", "", line.strip())))
        for joiner, part in parts:
            if joiner and conditions.joiner not in ("", joiner):
                raise ValidationError("The conditions have both 'and' and 'or'. Use only one, or make two triggers.")
            conditions.joiner = joiner or conditions.joiner
            conditions.append(_parse_condition(part, is_joined=len(parts) > 1))
    return conditions


def clean_condition(entry: object) -> Condition:
    """Checks a condition that is given as a mapping."""
    if not isinstance(entry, dict) or not entry.get("field") or not set(entry) <= {"field", "op", "value"}:
        raise ValidationError('Each condition has field, op and value: {field: total, op: ">", value: 100}.')
    field = str(entry["field"]).strip()
    op = str(entry.get("op", "=")).strip()
    op = ALIASES.get(op, op)
    if op not in OPERATORS:
        raise ValidationError(f"{op!r} is not one of {', '.join(OPERATORS)}.")
    value = documents.as_json(entry.get("value"))
    if op in OPERATORS_WITHOUT_VALUE:
        if value not in (None, "", True):
            raise ValidationError(f"The operator {op} takes no value.")
        return {"field": field, "op": op}
    needs_list = op == "in"
    if "value" not in entry or isinstance(value, list) != needs_list:
        needed = "a list of values" if needs_list else "one value"
        raise ValidationError(f"The operator {op} needs {needed}.")
    if isinstance(entry["value"], documents.Scalar):
        value = _keep_digits(op, str(entry["value"]), value)
    return {"field": field, "op": op, "value": value}


def _mask(text: str) -> str:
    """Hides what is in quotes, and keeps every position, so that a search finds only what is outside them."""
    return _QUOTED.sub(lambda quoted: "_" * len(quoted[0]), text)


def _split_line(line: str) -> Iterator[tuple[str, str]]:
    """Yields each condition of the line, with the word before it."""
    masked = _mask(line)
    # In `state = OR`, the word is the value.
    joiners = [joiner for joiner in _JOINER.finditer(masked) if not _VALUE_COMES_NEXT.search(masked, 0, joiner.start())]
    if not joiners or _is_one_text(masked, joiners):
        yield "", line
        return
    word = ""
    start = 0
    for joiner in joiners:
        yield word, line[start : joiner.start()].strip()
        word = _JOINER_WORDS.get(joiner[0], joiner[0].lower())
        start = joiner.end()
    yield word, line[start:].strip()


def _is_one_text(masked: str, joiners: list[re.Match[str]]) -> bool:
    """Whether each "and" is a word of the value, as in `name = Smith and Sons`."""
    operator = _OPERATOR.search(masked)
    if not operator or operator[0] not in ("=", "==", *TEXT_OPERATORS) or operator.start() > joiners[0].start():
        return False
    starts_with_letter = masked[operator.end() :].lstrip()[:1].isalpha()
    rest = masked[joiners[0].end() :]
    has_only_and = all(joiner[0].lower() == "and" for joiner in joiners)
    has_only_words = re.fullmatch(r"(\s+[^\W\d_][^\s=<>≠≤≥_]*)+", rest) is not None
    has_operator = _OPERATOR.search(rest.lower()) or _KEYWORD.search(rest)
    return starts_with_letter and has_only_and and has_only_words and not has_operator


def _parse_condition(text: str, *, is_joined: bool) -> Condition:
    operator = _OPERATOR.search(_mask(text))
    if not operator or not operator.start():
        hint = " Put quotes around a field or a value that has 'and' or 'or' in it." if is_joined else ""
        raise ValidationError(f"{text!r} is not a condition. Write it like this: total > 100.{hint}")
    op = ALIASES.get(operator[0], operator[0])
    field = text[: operator.start()].strip()
    value = text[operator.end() :].strip()
    entry: dict[str, object] = {"field": _parse_field(field, text), "op": op}
    if value and op in OPERATORS_WITHOUT_VALUE:
        raise ValidationError(f"In {text!r}, the operator {op} takes no value.")
    if value and op == "in":
        choices = _parse_list(value, text)
        # In `subject contains sent and paid in full`, "paid in full" is no condition.
        if is_joined and len(choices) == 1 and value[0] not in "[(":
            raise ValidationError(f"{text!r} may be a condition or a text. Use = for one value, or quotes for a text.")
        entry["value"] = choices
    elif value:
        entry["value"] = _parse_value(value, op, text)
        if NUMBER.fullmatch(field) and value[0].isalpha():
            raise ValidationError(f"In {text!r}, the field comes first. Put quotes around {field} if it is the field.")
    return clean_condition(entry)


def _parse_field(text: str, condition: str) -> str:
    if _QUOTED.fullmatch(text):
        return _unquote(text)
    has_keyword = " " in text and _KEYWORD.search(text)
    if has_keyword or _CALCULATION.search(text) or text[0] in f"(!{_QUOTES}" or text[-1] in "!~^*:+&|":
        raise ValidationError(
            f"In {condition!r}, the field would be {text!r}. Put quotes around it if that is its name. "
            f"The operators are {' '.join(OPERATORS)}, and there are no parentheses."
        )
    if _JSON_PATH.search(text):
        raise ValidationError(f"In {condition!r}, write the field like lines.0.sku, or put quotes around its name.")
    return text


def _parse_list(text: str, condition: str) -> list[object]:
    try:
        choices = parse_json(text)
    except (ValueError, RecursionError):
        choices = None
    if isinstance(choices, list):
        return choices
    if text[0] + text[-1] in ("[]", "()", "{}"):
        text = text[1:-1]
    commas = [comma.start() for comma in re.finditer(",", _mask(text))]
    starts = [0, *(comma + 1 for comma in commas)]
    items = [text[start:end].strip() for start, end in zip(starts, [*commas, len(text)], strict=True)]
    if not all(items) or re.search(r"[;|]", _mask(text)):
        raise ValidationError(f"In {condition!r}, write the values with one comma between them: in DK, NO, SE")
    if re.search(r"\d,\d", _mask(text)) and ", " in _mask(text):
        raise ValidationError(f"In {condition!r}, write numbers like 1000.50, with a comma and a space between them.")
    return [_parse_value(item, "in", condition) for item in items]


def _parse_value(text: str, op: str, condition: str) -> object:
    """Reads the text as JSON if it is valid JSON. Anything else, such as `#12`, `+45` or `Re: x`, is a string."""
    if _QUOTED.fullmatch(text):
        return _unquote(text)
    try:
        return _keep_digits(op, text, parse_json(text))
    except (ValueError, RecursionError):
        doubt = _find_doubt(text, op)
    if doubt:
        raise ValidationError(f"In {condition!r}, {doubt}. If you mean the text {text!r}, put quotes around it.")
    return text


def _find_doubt(text: str, op: str) -> str:
    """Says why a value without quotes is probably not meant as text. Empty if it is."""
    if text[0] in _QUOTES:
        return "the quotes do not enclose the whole value"
    if op in TEXT_OPERATORS:
        return "there is a second operator" if _SPACED_SYMBOL.search(text) else ""
    is_address = "://" in text and " " not in text
    if text[0] in "~!" or (re.search("[=<>≠≤≥]", text) and not is_address):
        return f"there is an unknown or a second operator. The operators are {' '.join(OPERATORS)}"
    if text in ("True", "TRUE", "False", "FALSE", "NULL"):
        return f"write {text.lower()} in small letters"
    is_in_order = NUMBER.fullmatch(text) or (_ORDERED_TEXT.fullmatch(text) and not _RELATIVE_TIME.fullmatch(text))
    if _NUMBER_WITH_COMMA.fullmatch(text) or (op in ORDER_OPERATORS and not is_in_order):
        return "write a number like 1000.50, or a date like 2027-03-15"
    return ""


def _keep_digits(op: str, text: str, value: object) -> object:
    """`starts_with 1.10` looks for those characters, and not for 1.1."""
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if op in TEXT_OPERATORS and is_number and json.dumps(value) != text:
        return text
    return value


def _unquote(text: str) -> str:
    try:
        return str(json.loads(text))
    except ValueError:
        return text[1:-1]
