"""Words that users type or read."""

from collections.abc import Iterable
from difflib import get_close_matches

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError

SWITCH_WORDS = {
    **dict.fromkeys(["true", "yes", "y", "on", "1", "ja", "sand", "sant", "sann", "wahr", "waar"], True),
    **dict.fromkeys(["oui", "vrai", "sí", "sì", "si", "verdadero", "vero", "verdadeiro", "tosi"], True),
    **dict.fromkeys(["false", "no", "n", "off", "0", "nej", "nei", "nein", "nee", "falsk", "falskt"], False),
    **dict.fromkeys(["usann", "falsch", "onwaar", "non", "faux", "falso", "epätosi"], False),
}


def pluralize(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 'es' if noun.endswith(('s', 'x')) else 's'}"


def parse_switch(text: str) -> bool:
    try:
        return SWITCH_WORDS[text.strip().lower()]
    except KeyError:
        raise ValidationError(f"{text!r} is neither true nor false.") from None


def suggestion(word: str, known: Iterable[str]) -> str:
    nearest = get_close_matches(word.lower(), list(known), n=1)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def error_messages(error: ValidationError) -> list[str]:
    if not hasattr(error, "error_dict"):
        return error.messages
    return [
        message if path == NON_FIELD_ERRORS else f"{path}: {message}"
        for path, messages in error.message_dict.items()
        for message in messages
    ]
