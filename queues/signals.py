from django.dispatch import Signal

# queue_id: it has items to take that it did not have before. Sent inside the transaction.
items_added = Signal()
