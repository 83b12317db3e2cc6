"""The console pages that show data from all the apps."""
