"""The base classes and helpers of the console, which is Django's admin with the Unfold theme."""
