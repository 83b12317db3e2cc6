"""A script can read its arguments and its event, and return a result."""

from robot_orchestrator_sdk import job

print(f"Hello, {job.arguments or 'there'}! This is job {job.id}.")
if job.event:
    print(f"The trigger {job.trigger} fired at {job.event.at:%H:%M:%S} UTC.")
job.result = {"greeted": job.arguments}
