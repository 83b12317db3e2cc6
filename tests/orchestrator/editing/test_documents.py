"""Reading YAML files."""

import pytest
from django.core.exceptions import ValidationError

from orchestrator.config import documents


@pytest.mark.parametrize(
    ("piece", "count", "error"),
    [("- a\n", 250_001, "250,000 entries"), ("[a],", 125_001, "250,000 entries"), ("a ", 2_000_001, "2,000,000 words")],
)
def test_yaml_that_would_take_minutes_to_parse_is_refused_before_that(piece, count, error):
    with pytest.raises(ValidationError, match=error):
        documents.parse(piece * count)


def test_a_code_fence_around_a_file_is_ignored():
    assert documents.load(b"```yaml\r\na: b\r\n```\r\n") == {"a": "b"}
