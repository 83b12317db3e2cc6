"""The edit rules that mailboxes and connections share."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from orchestrator.access.caller import Caller
from orchestrator.editing.rules import EditRules
from triggers.polling.models import PollState, poll_states_of
from triggers.polling.oauth import WithOAuth

P = TypeVar("P", bound=WithOAuth)


class PolledRules(EditRules[P]):
    run_time_fields = ("status", "last_good_poll", "last_error")

    def on_saved(self, subject: P, caller: Caller) -> None:
        subject.poll_soon()

    def run_time_state(self, subjects: Sequence[P]) -> Sequence[Mapping[str, object]]:
        return [_serialize(state or PollState()) for state in poll_states_of(subjects)]


def _serialize(state: PollState) -> dict[str, object]:
    return {
        "status": state.status,
        "last_good_poll": state.last_good_at,
        "last_error": state.last_error or None,
    }
