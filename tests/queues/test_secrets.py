"""Which fields of a queue item have passwords masked."""

from tests.support.world import apply


def test_a_password_is_masked_in_an_items_error_but_not_in_its_data_or_output(world, api):
    apply("""
        robots: [{name: r}]
        processes: [{name: p, command: [x]}]
        queues: [{name: q}]
        assets: [{name: card, password: "4711"}]
    """)
    robot = world.robot()
    account = {"account": "DK5047110440116243"}  # This number happens to contain the password.
    api.post("/jobs", {"process": "p"})
    script = robot.as_job(robot.take()[0])
    script.post("/queues/q/items", {"data": account})
    item_id = script.post("/queues/q/take", {})["item"]["id"]
    script.post(f"/items/{item_id}/settle", {"ending": "business_failure", "error": "PIN 4711", "output": account})
    stored = api.get(f"/items/{item_id}")
    assert stored["error"] == "PIN ********"
    assert stored["data"] == account
    assert stored["output"] == account
