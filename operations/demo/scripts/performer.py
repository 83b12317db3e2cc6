"""A performer processes the items of a queue, one at a time."""

from robot_orchestrator_sdk import BusinessError, job

for item in job.items("demo-invoices"):
    with item:
        # An item from the inbox has the amount in its file. An item from the dispatcher has it in its data.
        amount = float(item.files[0].path.read_text()) if item.files else item.data["amount"]
        if amount > 1000:
            raise BusinessError("An amount over 1000 needs approval.")
        item.output = {"booked": amount}
        print("Booked", item.reference)
