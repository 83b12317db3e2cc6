import pytest
from django.core.exceptions import ValidationError

from orchestrator.tables.reading import read_table


def test_a_file_that_ends_after_sep_is_read_without_a_crash():
    assert read_table(b"sep=", ["reference"]).rows == []


def test_an_empty_file_is_refused():
    with pytest.raises(ValidationError, match="empty"):
        read_table(b"", ["reference"])
