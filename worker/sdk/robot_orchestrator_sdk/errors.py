class OrchestratorError(Exception):
    """The server refused, or stayed out of reach."""


class NotFound(OrchestratorError, LookupError):
    """The job's folder has nothing of that name."""
