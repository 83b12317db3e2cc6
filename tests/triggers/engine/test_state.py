"""Each part of a trigger's state has one owner, and events move only as their table allows."""

import ast
from pathlib import Path

import pytest
from django.apps import apps
from django.conf import settings

from tests.support.world import apply, events, jobs, trigger
from triggers.engine import intake, state, status
from triggers.engine.events import TRANSITIONS, Event, Outcome
from triggers.engine.state.part import StatePart
from triggers.engine.state.timer import TriggerTimer

ROOT = Path(__file__).parents[3]
PARTS = [model for model in apps.get_models() if issubclass(model, StatePart)]
WEBHOOK = "webhook: {secret: hunter2}"


def writes_to(part, source):
    """Yields the number of each line that assigns one of the part's fields or updates its table."""
    related_name = part._meta.get_field("trigger").remote_field.related_name
    for node in ast.walk(ast.parse(source)):
        if not isinstance(node, ast.Attribute):
            continue
        owner = ast.unparse(node.value)
        assigns = isinstance(node.ctx, ast.Store) and owner.rpartition(".")[2] == related_name
        updates = (
            node.attr in {"update", "create", "bulk_update", "bulk_create"} and f"{part.__name__}.objects" in owner
        )
        if assigns or updates:
            yield node.lineno


def test_the_parts_are_found():
    """With no parts, the next test would not run at all."""
    assert len(PARTS) >= 4


@pytest.mark.parametrize("part", PARTS, ids=lambda part: part.__name__)
def test_only_its_own_module_changes_a_part(part):
    related_name = part._meta.get_field("trigger").remote_field.related_name
    sample = f"trigger.{related_name}.x = 1\n{part.__name__}.objects.all().update(x=1)"
    assert list(writes_to(part, sample)) == [1, 2]

    other_modules = set()
    for app in settings.PRODUCT_APPS:
        other_modules.update((ROOT / app).rglob("*.py"))
    other_modules.remove(ROOT / f"{part.__module__.replace('.', '/')}.py")
    assert len(other_modules) > 100
    for path in other_modules:
        assert list(writes_to(part, path.read_text("utf-8"))) == [], path


@pytest.mark.parametrize("before", Outcome)
@pytest.mark.parametrize("after", Outcome)
def test_an_event_moves_only_as_the_table_allows(given, before, after):
    given(WEBHOOK)
    event = trigger().build_event("key", trigger().starts_at)
    event.move_to(before, "")
    event.save()
    is_allowed = after in TRANSITIONS[before]
    due_at = event.at if after in {"waiting", "batching"} else None
    moved_rows = Event.objects.move_to(after, "", due_at=due_at)
    assert moved_rows == (1 if is_allowed else 0)
    assert Event.objects.get().outcome == (after if is_allowed else before)
    if not is_allowed:
        with pytest.raises(ValueError, match="cannot become"):
            event.move_to(after, "")


@pytest.mark.parametrize(
    ("before", "after"),
    [("queued", "waiting"), ("started", "started"), ("started", "queued"), ("batching", "started")],
)
def test_the_table_does_not_let_an_event_run_twice_or_before_its_batch(before, after):
    """The test above reads the table itself, so it would not notice a wrong entry."""
    assert after not in TRANSITIONS[before]


def test_a_batching_event_gets_no_job_until_it_is_released(given, world, api):
    given(WEBHOOK)
    intake.record(trigger(), "key", {}, is_batching=True)
    world.tick(hours=1)
    assert (events()[0].outcome, jobs()) == ("batching", [])
    assert [event["outcome"] for event in api.get("/events?outcome=waiting")["items"]] == ["waiting"]
    intake.end_batch(trigger())
    world.tick(seconds=1)
    assert (events()[0].outcome, len(jobs())) == ("started", 1)


def test_the_status_and_the_admission_check_agree_on_the_last_run(given, world):
    robot = given(f"{WEBHOOK}, max_runs: 2")
    after_each_run = []
    for key in ("first", "second"):
        intake.record(trigger(), key, {})
        world.tick(seconds=1)
        robot.work()
        [loaded] = status.load_by_kind([trigger()])
        after_each_run.append((loaded.status, loaded.is_over, trigger().is_over, bool(loaded.why_inactive())))
    assert after_each_run == [("idle", False, False, False), ("completed", True, True, True)]


def test_a_trigger_that_changes_its_kind_keeps_its_totals(given, world):
    robot = given(WEBHOOK)
    intake.record(trigger(), "key", {})
    world.tick(seconds=1)
    robot.work()
    apply("triggers: [{name: t, schedule: {cron: '0 9 * * *'}}]")
    world.tick(hours=1)
    assert trigger().totals.runs == len(jobs()) == 2


def test_locking_twice_keeps_the_changes_of_the_outer_block(given):
    given(WEBHOOK)
    subject = trigger()
    with state.locked(subject):
        subject.totals.count_runs(subject.starts_at)
        intake.fail(subject, "key", "It cannot be read.")
    assert (trigger().totals.runs, trigger().health.failed_events) == (1, 1)


def test_a_part_can_be_read_with_deferred_fields(given):
    given(WEBHOOK)
    assert [timer.next_due for timer in TriggerTimer.objects.only("next_due")] == [None]
