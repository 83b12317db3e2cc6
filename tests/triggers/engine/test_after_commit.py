from django.db import OperationalError

from tests.support.world import events, trigger
from triggers.engine import evaluation, intake


def test_a_replay_that_is_stored_is_answered_as_stored_though_its_evaluation_fails(given, world, api, monkeypatch):
    def lose_connection(trigger_ids):
        raise OperationalError("The connection was lost.")

    given("webhook: {secret: hunter2}")
    skipped = intake.skip(trigger(), "key", {}, "It did not match.")
    world.expects_errors = True
    with monkeypatch.context() as patch:
        patch.setattr(evaluation, "evaluate", lose_connection)
        assert api.post(f"/events/{skipped.pk}/replay")["outcome"] == "waiting"
    world.tick(seconds=1)
    assert [event.outcome for event in events()] == ["skipped", "started"]
