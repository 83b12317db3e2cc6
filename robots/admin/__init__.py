from robots.admin import jobs, launcher, maintenance, packages, processes, robots

__all__ = ["jobs", "launcher", "maintenance", "packages", "processes", "robots"]
