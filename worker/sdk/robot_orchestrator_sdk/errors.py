class OrchestratorError(Exception):
    """The server refused, or stayed out of reach."""


class NotFound(OrchestratorError, LookupError):
    """The job's folder has nothing of that name."""


class BusinessError(Exception):
    """Raise it inside `with item:` when the item itself is wrong, so that trying again would not help."""
