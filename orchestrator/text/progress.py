"""Shows how far a long command has come, if its output is a terminal."""

import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeVar

if TYPE_CHECKING:
    import rich.progress

T = TypeVar("T")


class Progress:
    """Long work reports its steps to this. The base class shows nothing."""

    def start_step(self, description: str, total: int | None = None) -> None:
        """Ends the previous step. Without a total, the step shows only that it is running."""

    def advance(self, amount: int = 1) -> None:
        """Counts work that has been done in the current step."""

    def track(self, description: str, values: Collection[T]) -> Iterator[T]:
        """Runs a step that has one unit of work for each value."""
        self.start_step(description, len(values))
        for value in values:
            yield value
            self.advance()


NO_PROGRESS = Progress()


class _ProgressBar(Progress):
    def __init__(self, display: "rich.progress.Progress") -> None:
        self._display = display
        self._task: rich.progress.TaskID | None = None

    def start_step(self, description: str, total: int | None = None) -> None:
        if self._task is not None:
            self._display.remove_task(self._task)
        self._task = self._display.add_task(description, total=total)

    def advance(self, amount: int = 1) -> None:
        if self._task is not None:
            self._display.advance(self._task, amount)


@contextmanager
def show_progress() -> Iterator[Progress]:
    """The bar is erased at the end of the block. Write the command's own output after that."""
    if not sys.stdout.isatty():
        yield NO_PROGRESS
        return
    # The server's services import this module too, and must not pay for loading rich.
    import rich.console
    import rich.progress

    console = rich.console.Console()
    if not console.is_interactive:  # This terminal cannot redraw a line, as with TERM=dumb.
        yield NO_PROGRESS
        return
    columns = (
        rich.progress.TextColumn("{task.description}"),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeElapsedColumn(),
    )
    with rich.progress.Progress(*columns, console=console, transient=True) as display:
        yield _ProgressBar(display)
