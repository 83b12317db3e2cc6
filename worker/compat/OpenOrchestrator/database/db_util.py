"""Fails on import with an explanation, because robots have no access to the database."""

raise ImportError(
    "OpenOrchestrator.database.db_util is not available under Robot Orchestrator, where a robot has no access "
    "to the database. Use the methods of OrchestratorConnection, or robot_orchestrator_sdk."
)
