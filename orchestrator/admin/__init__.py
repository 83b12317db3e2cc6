from orchestrator.admin import access, channels

__all__ = ["access", "channels"]
