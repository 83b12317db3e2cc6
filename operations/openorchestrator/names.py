"""Turns a name from OpenOrchestrator into a valid name of ours."""

from orchestrator.config.fields import clean_name

MAX_LENGTH = 180  # This leaves room for a suffix such as " (credential)".


def to_valid_name(name: str) -> str:
    """Both the import and the API for robots use this, so that a robot finds what was imported."""
    words = clean_name(name).replace("/", "-").split()
    return " ".join(words)[:MAX_LENGTH].strip(".") or "unnamed"
