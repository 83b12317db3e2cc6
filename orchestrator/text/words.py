"""Reads the words that users type, and builds parts of the messages that they read."""

from collections.abc import Iterable
from difflib import get_close_matches

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError

# Excel writes TRUE and FALSE in the language of its user.
BOOLEAN_WORDS = {
    **dict.fromkeys(["true", "yes", "y", "on", "1", "ja", "sand", "sant", "sann", "wahr", "waar"], True),
    **dict.fromkeys(["oui", "vrai", "sí", "sì", "si", "verdadero", "vero", "verdadeiro", "tosi"], True),
    **dict.fromkeys(["false", "no", "n", "off", "0", "nej", "nei", "nein", "nee", "falsk", "falskt"], False),
    **dict.fromkeys(["usann", "falsch", "onwaar", "non", "faux", "falso", "epätosi"], False),
}


def pluralize(number: int, noun: str) -> str:
    """Returns the number with its noun: "1 job", "2 processes"."""
    if number == 1:
        return f"{number:,} {noun}"
    ending = "es" if noun.endswith(("s", "x")) else "s"
    return f"{number:,} {noun}{ending}"


def parse_boolean(text: str) -> bool:
    try:
        return BOOLEAN_WORDS[text.strip().lower()]
    except KeyError:
        raise ValidationError(f"{text!r} is neither true nor false.") from None


def suggestion(word: str, known: Iterable[str]) -> str:
    """Returns " Did you mean ...?" to append to a message, or "" if no known word is similar."""
    matches = get_close_matches(word.lower(), list(known), n=1)
    return f" Did you mean {matches[0]}?" if matches else ""


def error_messages(error: ValidationError) -> list[str]:
    """Returns the error's messages. A message about a field starts with the field's name."""
    if not hasattr(error, "error_dict"):
        return error.messages
    lines = []
    for path, messages in error.message_dict.items():
        prefix = "" if path == NON_FIELD_ERRORS else f"{path}: "
        lines += [prefix + message for message in messages]
    return lines
