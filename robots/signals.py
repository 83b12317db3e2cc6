"""Both are sent inside the transaction, under the fleet's lock."""

from django.dispatch import Signal

# job, and successor: the job that repeats it, or None. Sent again when a lost job's true result arrives.
job_ended = Signal()

# old, new: whatever pointed at the old job now stands or falls with the new one.
job_replaced = Signal()
