"""A performer works a queue off, one item at a time."""

from robot_orchestrator_sdk import BusinessError, job

for item in job.items("demo-invoices"):
    with item:
        if item.data["amount"] > 1000:
            raise BusinessError("An amount over 1000 needs approval.")
        item.output = {"booked": item.data["amount"]}
        print("Booked", item.reference)
