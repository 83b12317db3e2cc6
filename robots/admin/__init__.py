from robots.admin import holds, jobs, launcher, packages, processes, robots

__all__ = ["holds", "jobs", "launcher", "packages", "processes", "robots"]
