"""YAML in and out."""

import io
import re
from typing import Any, Self

from django.core.exceptions import ValidationError
from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor
from ruamel.yaml.error import MarkedYAMLError, YAMLError
from ruamel.yaml.nodes import ScalarNode

from orchestrator.text.strings import check_storable, decode

MAX_BYTES = 20 * 2**20
MAX_VALUES = 2_000_000
MAX_DEPTH = 32


class Scalar(str):
    """A number, date or switch as it was typed, since only its field knows if 1.10 or 007 is text."""

    value: Any

    @classmethod
    def of(cls, text: str, value: Any) -> Self:
        scalar = cls(text)
        scalar.value = value
        return scalar


class _Constructor(SafeConstructor):
    def keep_as_typed(self, node: ScalarNode) -> Scalar:
        kind = str(node.tag).rpartition(":")[2]
        # With a zero in front it is a code, such as an account number.
        is_json = kind in {"bool", "int", "float"} and not re.fullmatch(r"0\d+", node.value)
        return Scalar.of(node.value, getattr(self, f"construct_yaml_{kind}")(node) if is_json else node.value)

    def check_mapping_key(self, node: Any, key_node: Any, mapping: Any, key: Any, value: Any) -> bool:
        # The library's own message quotes both values, and they may be passwords.
        if key in mapping:
            raise ValidationError(f"line {key_node.start_mark.line + 1}: {key} is given twice.")
        return True


for _kind in ("bool", "int", "float", "timestamp", "value"):
    _Constructor.add_constructor(f"tag:yaml.org,2002:{_kind}", _Constructor.keep_as_typed)


def load(content: bytes, encoding: str = "") -> Any:
    if len(content) > MAX_BYTES:
        raise ValidationError(f"The file is larger than {MAX_BYTES // 2**20} MB.")
    return parse(decode(content, encoding))


def parse(text: str) -> Any:
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _Constructor
    yaml.max_depth = MAX_DEPTH
    try:
        document = yaml.load(text)
    except MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        problem = str(error.problem)
        if "alias" in f"{problem} {error.context}":
            problem = "a value that starts with * needs quotes around it"
        elif "'\\t'" in problem:
            problem = "indent with spaces, not tabs"
        elif blank := re.search("^\xa0|[:-]\xa0", text, re.MULTILINE):  # The parser stumbles only further down.
            line = text.count("\n", 0, blank.start()) + 1
            problem += f". Line {line} has a no-break space, as in text from a web page. Type a space there"
        raise ValidationError(f"line {mark.line + 1}: this is not valid YAML: {problem}.") from None
    except (YAMLError, ValueError, TypeError, KeyError, AssertionError):
        raise ValidationError("This is not valid YAML.") from None
    check_data(document)
    return document


def check_data(data: Any) -> None:
    """Refuses what aliases blow up, what nests without end, and text that no database takes."""
    level, seen = [data], 0
    for _ in range(MAX_DEPTH):
        deeper: list[Any] = []
        for value in level:
            if isinstance(value, str):
                check_storable(value)
            elif isinstance(value, dict):
                deeper += [*value, *value.values()]
            elif isinstance(value, list):
                deeper += value
            if seen + len(deeper) > MAX_VALUES:
                raise ValidationError(f"It holds more than {MAX_VALUES:,} values.")
        if not deeper:
            return
        level, seen = deeper, seen + len(deeper)
    raise ValidationError(f"It is nested more than {MAX_DEPTH} levels deep.")


def as_json(value: Any) -> Any:
    """Free-form data, with numbers and switches as YAML means them."""
    if isinstance(value, dict):
        return {str(key): as_json(item) for key, item in value.items()}
    if isinstance(value, list):
        return [as_json(item) for item in value]
    return value.value if isinstance(value, Scalar) else value


def dump(document: Any) -> str:
    yaml = YAML(typ="safe", pure=True)
    yaml.default_flow_style = False
    yaml.width = 4096
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.representer.ignore_aliases = lambda _: True
    # Many tools still read YAML 1.1, where an unquoted 18:30 is a number and NO is false.
    yaml.representer.add_representer(str, _quoted_if_doubtful)
    text = io.StringIO()
    yaml.dump(document, text)
    return text.getvalue().removesuffix("...\n")


def _quoted_if_doubtful(representer: Any, text: str) -> Any:
    doubtful = text[:1].isdigit() or text.lower() in {"y", "n", "yes", "no", "on", "off"}
    return representer.represent_scalar("tag:yaml.org,2002:str", text, style='"' if doubtful else None)
