"""Work that follows a transaction, and must not make its caller fail."""

import logging
from collections.abc import Callable
from typing import ParamSpec

from django.db import transaction

logger = logging.getLogger(__name__)

P = ParamSpec("P")


def after_commit(function: Callable[P, object], *args: P.args, **kwargs: P.kwargs) -> None:
    """Calls the function when the transaction has committed, and logs an exception in place of raising it.

    The change is stored by then. A caller that got an error would try again, and so do its work twice.
    """

    # Django's `robust=True` is not used: it raises AttributeError when a `functools.partial` fails.
    def call() -> None:
        try:
            function(*args, **kwargs)
        except Exception:
            logger.exception("%s failed after its transaction was committed", function.__name__)

    transaction.on_commit(call)
