"""A dispatcher finds work and puts it in a queue."""

import random

from robot_orchestrator_sdk import job

for number in range(5):
    reference = f"INV-{job.id}-{number}"
    job.add_item("demo-invoices", {"amount": random.randint(10, 1100)}, reference=reference)
    print("Added", reference)
