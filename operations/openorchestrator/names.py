from orchestrator.config.fields import clean_name


def our_name(name: str) -> str:
    """The same at the import and when a robot asks, so that it finds what was imported."""
    return " ".join(clean_name(name).replace("/", "-").split())[:180].strip(".") or "unnamed"
