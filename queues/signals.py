"""Tells the apps above this one that a queue has new work."""

from django.dispatch import Signal

# This is sent with `queue_id` when items become available, before the transaction commits.
items_added = Signal()
