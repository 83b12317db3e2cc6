"""The contract of a source. It notices things and records events. It never creates a job or knows a robot."""

from collections.abc import Iterator
from datetime import datetime
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar

from orchestrator.editing import registry

if TYPE_CHECKING:
    from robots.models import Job
    from triggers.engine.events import Event
    from triggers.engine.models import Trigger

T = TypeVar("T", bound="Trigger")


class Source(Generic[T]):
    """Methods that get `now` are called with the trigger's state locked, and may change it."""

    kind: ClassVar[str]  # its key in a file
    model: type[T]
    label: ClassVar[str]
    summary: ClassVar[str]
    icon: ClassVar[str]
    is_clock: ClassVar[bool] = False  # whether `state.next_due` is a firing, and not just a time to look again

    def describe(self, trigger: T) -> str:
        """Its rule, in words."""
        raise NotImplementedError

    def signature(self, trigger: T) -> object:
        """All that `plan` rests on. An edit that leaves it the same leaves the trigger's course alone."""
        return None

    def plan(self, trigger: T, now: datetime) -> None:
        """Sets `state.next_due`, catching up nothing: on creating, enabling, and a new signature."""

    def after_edit(self, trigger: T) -> None:
        """In the transaction that has saved or enabled it."""

    def restart(self, trigger: T, now: datetime) -> None:
        """After Reset."""

    def next_run(self, trigger: T) -> datetime | None:
        return None

    def notice(self, trigger: T, now: datetime) -> "list[Event]":
        """Unsaved events, once `state.next_due` has come. It must move that on."""
        trigger.state.next_due = None
        return []

    def in_turn(self, trigger: T) -> tuple[str, ...]:
        """The order in which its waiting events go on."""
        return ("at", "pk")

    def batches(self, trigger: T, events: "list[Event]") -> "Iterator[list[Event]]":
        """Which waiting events share a job."""
        return ([event] for event in events)

    def why_wait(self, trigger: T, active_jobs: int) -> str:
        """A gate of the source's own."""
        return ""

    def why_idle(self, trigger: T) -> str:
        """For Explain, when no gate is shut."""
        return "Nothing new has come."

    def prepare_job(self, trigger: T, job: "Job") -> None:
        """Before the job is saved."""

    def after_start(self, trigger: T, job: "Job", events: "list[Event]") -> None:
        """In the transaction that has saved them."""

    def after_success(self, trigger: T) -> None:
        """When a job of its has succeeded, or an item is stored."""

    def after_replay(self, old: "Event", new: "Event") -> None:
        """What waited for the old event to succeed now waits for the new one."""

    def test_event(self, trigger: T) -> dict[str, Any]:
        """The `data` of a Test."""
        return {}

    # A polled source.

    def polled(self, trigger: T) -> Any:
        """Its `Polled` object."""
        return None

    def backlog(self, trigger: T) -> int:
        """How much has come while it was paused that is not yet an event. It may use the network."""
        return 0

    def skip_backlog(self, trigger: T) -> None:
        """Before it is enabled. It may use the network."""

    # A level, such as a queue's depth, is no happening: it is asked how many jobs it wants.

    def is_level(self, trigger: T) -> bool:
        return False

    def jobs_wanted(self, trigger: T, now: datetime, active: int) -> int:
        """It may set `state.next_due` to be asked again."""
        raise NotImplementedError

    def was_in_vain(self, trigger: T, job: "Job") -> bool:
        """If so the next job is put off, longer each time, so that a broken script cannot spin."""
        return False


by_kind: dict[str, Source[Any]] = {}


def register(source: Source[Any]) -> None:
    by_kind[source.kind] = source
    registry.named("triggers").kinds[source.kind] = source.model
