"""Each part of a trigger's state has one owner, and events move only as their table allows."""

import ast
from pathlib import Path

import pytest
from django.apps import apps
from django.conf import settings

from tests.support.world import apply, events, jobs, trigger
from triggers.engine import intake, status
from triggers.engine.events import TRANSITIONS, Event, Outcome
from triggers.engine.state.part import StatePart

ROOT = Path(__file__).parents[3]
PARTS = [model for model in apps.get_models() if issubclass(model, StatePart)]
WEBHOOK = "webhook: {secret: hunter2}"


def writes_to(part, source):
    """The lines that assign one of the part's fields, or update its table."""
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


@pytest.mark.parametrize("part", PARTS, ids=lambda part: part.__name__)
def test_only_its_own_module_changes_a_part(part):
    related_name = part._meta.get_field("trigger").remote_field.related_name
    assert list(writes_to(part, f"trigger.{related_name}.x = 1\n{part.__name__}.objects.all().update(x=1)")) == [1, 2]
    own = ROOT / f"{part.__module__.replace('.', '/')}.py"
    others = [path for app in settings.PRODUCT_APPS for path in (ROOT / app).rglob("*.py") if path != own]
    assert len(others) > 100
    assert [f"{path}:{line}" for path in others for line in writes_to(part, path.read_text("utf-8"))] == []


@pytest.mark.parametrize("before", Outcome)
@pytest.mark.parametrize("after", Outcome)
def test_an_event_moves_only_as_the_table_allows(given, before, after):
    given(WEBHOOK)
    event = trigger().build_event("key", trigger().starts_at)
    event.move_to(before, "")
    event.save()
    is_allowed = after in TRANSITIONS[before]
    assert Event.objects.move_to(after, "", due_at=event.at if after in {"waiting", "batching"} else None) == is_allowed
    assert Event.objects.get().outcome == (after if is_allowed else before)
    if not is_allowed:
        with pytest.raises(ValueError, match="cannot become"):
            event.move_to(after, "")


def test_a_batching_event_gets_no_job_until_it_is_released(given, world, api):
    given(WEBHOOK)
    intake.record(trigger(), "key", {}, is_batching=True)
    world.tick(hours=1)
    assert (events()[0].outcome, jobs()) == ("batching", [])
    assert [event["outcome"] for event in api.get("/events?outcome=waiting")["items"]] == ["waiting"]
    intake.release_batch(trigger())
    world.tick(seconds=1)
    assert (events()[0].outcome, len(jobs())) == ("started", 1)


def test_the_status_and_the_admission_check_agree_on_the_last_run(given, world):
    robot = given(f"{WEBHOOK}, max_runs: 2")
    seen = []
    for key in ("first", "second"):
        intake.record(trigger(), key, {})
        world.tick(seconds=1)
        robot.work()
        [loaded] = status.load_by_kind([trigger()])
        seen.append((loaded.status, loaded.is_over, trigger().is_over, bool(loaded.why_inactive())))
    assert seen == [("idle", False, False, False), ("completed", True, True, True)]


def test_a_trigger_that_changes_its_kind_keeps_its_totals(given, world):
    robot = given(WEBHOOK)
    intake.record(trigger(), "key", {})
    world.tick(seconds=1)
    robot.work()
    apply("triggers: [{name: t, schedule: {cron: '0 9 * * *'}}]")
    world.tick(hours=1)
    assert trigger().totals.runs == len(jobs()) == 2
