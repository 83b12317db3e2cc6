"""The console pages of this app. Importing a module registers its pages."""

from orchestrator.admin import access, audit, channels, users

__all__ = ["access", "audit", "channels", "users"]
