"""The console pages that all kinds of trigger share. Each kind registers its own in its `admin` module."""
