import pytest

from tests.chaos.run import run


@pytest.mark.parametrize(("embedded", "faults"), [(True, 8), (False, 12)], ids=["embedded", "production"])
def test_one_fault_of_each_kind_loses_and_doubles_nothing(tmp_path, embedded, faults):
    verdict = run(tmp_path, events=120, faults=faults, seed=1, embedded=embedded)
    assert list(verdict.problems()) == []
    assert len(verdict.done) > 120
