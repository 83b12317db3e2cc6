"""Applies the number formats that make a code of a whole number, such as "INV-"00000.

A format with decimals, thousands marks or a currency is for an amount. It is ignored, so that nothing is rounded.
"""

import operator
import re
import unicodedata
from functools import lru_cache

_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|General|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=)(-?\d+)\]")
_COMPARISONS = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_DIGIT_TOKENS = {"0", "#", "?", "general"}
# They stand for decimals, thousands, percent, an exponent, text, or a part of a date.
_OTHER_TOKENS = set(".,%e@ymdhs")


def show_whole_number(number: int, number_format: str) -> str:
    tokens = _choose_section(number, _sections(number_format))
    if number < 0 or not _is_code(tokens):
        return str(number)
    # The digits fill their places from the right, and the first place takes all that are left.
    digits = str(number)
    places = [index for index, token in enumerate(tokens) if token.lower() in _DIGIT_TOKENS]
    parts = [_literal(token) for token in tokens]
    for index in reversed(places):
        count = len(digits) if index == places[0] else 1
        padding = "0" if tokens[index] == "0" else ""
        parts[index] = digits[-count:] or padding
        digits = digits[:-count]
    return "".join(parts).strip()


@lru_cache(maxsize=1000)
def changes_text(number_format: str) -> bool:
    """Whether a cell's text can depend on this format. Few formats do, so only those need to be kept."""
    if number_format.lower() in ("", "general", "0"):
        return False
    return shows_time(number_format) or any(_is_code(tokens) for tokens in _sections(number_format))


def shows_time(number_format: str) -> bool:
    return any(token in ("h", "H") for token in _sections(number_format)[0])


@lru_cache(maxsize=1000)
def _sections(number_format: str) -> list[tuple[str, ...]]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(number_format):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return [tuple(tokens) for tokens in sections]


def _choose_section(number: int, sections: list[tuple[str, ...]]) -> tuple[str, ...]:
    """A section may have a condition, as in Excel's format for telephone numbers."""
    for tokens in sections:
        conditions = [match for match in map(_CONDITION.fullmatch, tokens) if match]
        if all(_COMPARISONS[match[1]](number, int(match[2])) for match in conditions):
            return tokens
    return ()


@lru_cache(maxsize=1000)
def _is_code(tokens: tuple[str, ...]) -> bool:
    lowered = {token.lower() for token in tokens}
    is_fraction = {"/", "?"} <= lowered
    has_currency_code = any(re.match(r"\[\$[^-]", token) for token in tokens)
    has_currency_sign = any(unicodedata.category(character) == "Sc" for character in "".join(map(_literal, tokens)))
    is_amount = is_fraction or has_currency_code or has_currency_sign
    return bool(lowered & _DIGIT_TOKENS) and not lowered & _OTHER_TOKENS and not is_amount


def _literal(token: str) -> str:
    if token[0] in "[_*":  # They set a colour, a language or spacing.
        return ""
    return token.strip('"') if token[0] == '"' else token[-1]
