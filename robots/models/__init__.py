from robots.models.assets import Asset
from robots.models.holds import Hold, Scope
from robots.models.jobs import ACTIVE, Attachment, Job, LogChunk, Status
from robots.models.packages import Package, PackageVersion
from robots.models.processes import Process
from robots.models.robots import Group, Robot, RobotState, RobotToken

__all__ = [
    "ACTIVE",
    "Asset",
    "Attachment",
    "Group",
    "Hold",
    "Job",
    "LogChunk",
    "Package",
    "PackageVersion",
    "Process",
    "Robot",
    "RobotState",
    "RobotToken",
    "Scope",
    "Status",
]
