"""A long job checks now and then whether it has been asked to stop."""

import time

from robot_orchestrator_sdk import job

for number in range(1, 121):
    if job.should_stop():
        print("Asked to stop, so this is a good place to end.")
        break
    print(f"Step {number} of 120")
    time.sleep(1)
