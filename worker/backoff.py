"""The one back-off rule of the server and the robot."""

from datetime import timedelta
from typing import TypeVar

Delay = TypeVar("Delay", float, timedelta)

# More doublings than this would overflow a timedelta.
MAX_DOUBLINGS = 20


def back_off(failures: int, first: Delay, longest: Delay) -> Delay:
    """Returns how long to wait after this many failures in a row.

    The delay is `first` after one failure, and doubles with each further one up to `longest`.
    """
    factor = 1 << min(max(failures - 1, 0), MAX_DOUBLINGS)
    return min(first * factor, longest)
