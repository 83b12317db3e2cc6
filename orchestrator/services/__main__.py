"""The program that `orchestrator up` replaces itself with."""

from orchestrator.services.supervisor import supervise_inherited_plan

supervise_inherited_plan()
