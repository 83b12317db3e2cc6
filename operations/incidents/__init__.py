"""What a person can do with incidents. The table itself is in `orchestrator.incidents`."""
