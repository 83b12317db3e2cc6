"""The console pages of this app. Importing a module registers its pages."""

from robots.admin import assets, launcher, maintenance, packages, processes, robots

__all__ = ["assets", "launcher", "maintenance", "packages", "processes", "robots"]
