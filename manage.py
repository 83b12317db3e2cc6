#!/usr/bin/env python
"""The same as the installed `orchestrator` command."""

from orchestrator.cli import main

if __name__ == "__main__":
    main()
