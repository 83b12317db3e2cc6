from orchestrator.access import admin as access_admin
from orchestrator.alerts import admin as alerts_admin

__all__ = ["access_admin", "alerts_admin"]
