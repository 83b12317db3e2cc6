"""Compares what the scripts have logged with what was sent, and with what the server reports."""

from collections import Counter
from datetime import datetime
from itertools import pairwise

# A claim that was on its way when the robot was killed is stored up to this much later.
MAX_CLAIM_DELAY_SECONDS = 5


def _get_all_pages(site, path):
    rows = []
    while True:
        page = site.get(path, limit=1000, offset=len(rows))["items"]
        if not page:
            return rows
        rows += page


def _timestamp(text):
    return datetime.fromisoformat(text).timestamp()


class Verdict:
    def __init__(self, cluster, traffic):
        self.jobs = {job["id"]: job for job in _get_all_pages(cluster.site, "/jobs")}
        self.events = _get_all_pages(cluster.site, "/events")
        self.items = _get_all_pages(cluster.site, "/queues/q/items")
        self.kill_times = cluster.kill_times
        firings = [event for event in self.events if event["trigger"] == "schedule"]
        self.firings = sorted(firings, key=lambda event: event["at"])
        self.expected = traffic.sent + [event["key"] for event in self.firings]
        self.reported_lost = self._find_reported_lost()
        self._read_script_log(traffic.script_log)

    def _read_script_log(self, path):
        self.starts = Counter()  # By job id.
        self.ends = Counter()  # By job id.
        self.processed = Counter()  # By the name of the event or item.
        for line in path.read_text().splitlines():
            action, job_id, name = line.split(" ", 2)
            if action == "started":
                self.starts[int(job_id)] += 1
            elif action == "ended":
                self.ends[int(job_id)] += 1
            else:
                self.processed[name] += 1

    def _find_reported_lost(self):
        """Returns the names of the events and items whose robot was killed after it took them.

        They may never have been processed. That is correct, because the server tells a person about them.
        """
        names = {item["reference"] for item in self.items if item["status"] == "abandoned"}
        for event in self.events:
            if event["job"] and self.jobs[event["job"]]["status"] == "lost":
                names |= {event["key"], event["title"]}
        return names

    def summary(self):
        lost_jobs = [job for job in self.jobs.values() if job["status"] == "lost"]
        unprocessed = [name for name in self.expected if name in self.reported_lost and not self.processed[name]]
        return (
            f"{len(self.expected)} events, {len(self.jobs)} jobs. "
            f"{len(lost_jobs)} jobs were killed with their robot and are shown as lost. "
            f"In {len(unprocessed)} cases the script had not yet processed its event or item."
        )

    def problems(self):
        yield from self._check_each_event_ran_once()
        yield from self._check_firings()
        yield from self._check_jobs()
        yield from self._check_items()

    def _check_each_event_ran_once(self):
        reasons = {}
        for event in self.events:
            reasons[event["key"]] = event["reason"]
            reasons[event["title"]] = event["reason"]
        for name in self.expected:
            if not self.processed[name] and name not in self.reported_lost:
                yield f"{name} was never processed. {reasons.get(name, 'It has no event.')}"
        expected = set(self.expected)
        for name, count in self.processed.items():
            if count > 1:
                yield f"{name} was processed {count} times."
            if name not in expected:
                yield f"{name} was processed, but never sent."

    def _check_firings(self):
        if len(self.firings) < 2:
            yield f"The schedule fired only {len(self.firings)} times."
        for earlier, later in pairwise(self.firings):
            if _timestamp(later["at"]) - _timestamp(earlier["at"]) != 1:
                yield f"The firings at {earlier['at']} and {later['at']} are not one second apart."

    def _check_jobs(self):
        for job_id, count in self.starts.items():
            if count > 1:
                yield f"Job {job_id} started {count} times."
        for job_id, job in self.jobs.items():
            has_succeeded = job["status"] == "succeeded" and self.ends[job_id] > 0
            if not has_succeeded and not self._was_killed_with_its_robot(job):
                yield f"Job {job_id} has the wrong status, {job['status']}. {job['reason']}"

    def _check_items(self):
        for item in self.items:
            is_done = item["status"] == "done" and self.processed[item["reference"]] > 0
            if not is_done and item["status"] != "abandoned":
                yield f"Item {item['reference']} has the wrong status, {item['status']}."

    def _was_killed_with_its_robot(self, job):
        if job["status"] != "lost":
            return False
        claimed_after = _timestamp(job["started_at"]) - MAX_CLAIM_DELAY_SECONDS
        return any(killed_at > claimed_after for killed_at in self.kill_times[job["robot"]])
