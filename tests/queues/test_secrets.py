from tests.support.world import apply


def test_a_password_is_masked_in_an_items_error_but_business_data_is_never_altered(world, api):
    apply("""
        robots: [{name: r}]
        processes: [{name: p, command: [x]}]
        queues: [{name: q}]
        assets: [{name: card, password: "4711"}]
    """)
    robot, account = world.robot(), {"account": "DK5047110440116243"}
    api.post("/jobs", {"process": "p"})
    script = robot.as_job(robot.take()[0])
    script.post("/queues/q/items", {"data": account})
    item = script.post("/queues/q/take", {})["item"]["id"]
    script.post(f"/items/{item}/settle", {"ending": "business_failure", "error": "PIN 4711", "output": account})
    stored = api.get(f"/items/{item}")
    assert (stored["error"], stored["data"], stored["output"]) == ("PIN ********", account, account)
