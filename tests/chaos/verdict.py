"""Holds what the scripts wrote against what was sent, and against what the server says."""

from collections import Counter, defaultdict
from datetime import datetime
from itertools import pairwise


def everything(site, path):
    rows = []
    while found := site.get(path, limit=1000, offset=len(rows))["items"]:
        rows += found
    return rows


def _seconds(text):
    return datetime.fromisoformat(text).timestamp()


class Verdict:
    def __init__(self, stage, traffic):
        self.jobs = {job["id"]: job for job in everything(stage.site, "/jobs")}
        self.events, self.items = everything(stage.site, "/events"), everything(stage.site, "/queues/q/items")
        self.deaths, self.wrote = stage.deaths, defaultdict(list)
        for line in traffic.ledger.read_text().splitlines():
            what, job, subject = line.split(" ", 2)
            self.wrote[what].append((int(job), subject))
        self.firings = sorted((e for e in self.events if e["trigger"] == "schedule"), key=lambda event: event["at"])
        self.expected = [*traffic.sent, *(event["key"] for event in self.firings)]
        self.done = Counter(subject for _, subject in self.wrote["did"])
        self.lost_jobs = [job for job in self.jobs.values() if job["status"] == "lost"]
        # Its robot was killed between taking it and doing it. A person is told, and decides.
        self.flagged = {item["reference"] for item in self.items if item["status"] == "abandoned"}
        for event in self.events:
            if event["job"] and self.jobs[event["job"]]["status"] == "lost":
                self.flagged |= {event["key"], event["title"]}

    def summary(self):
        cut_short = sum(not self.done[name] for name in self.expected if name in self.flagged)
        return (
            f"{len(self.expected)} events, {len(self.jobs)} jobs. {len(self.lost_jobs)} jobs died with their robot and "
            f"are shown as lost; in {cut_short} cases the script had not yet come to its event or item."
        )

    def problems(self):
        reasons = {event[name]: event["reason"] for event in self.events for name in ("key", "title")}
        for name in (name for name in self.expected if not self.done[name] and name not in self.flagged):
            yield f"never run: {name}. {reasons.get(name, 'It has no event.')}"
        yield from (f"run {times} times: {name}" for name, times in self.done.items() if times > 1)
        yield from (f"run but never sent: {name}" for name in self.done.keys() - set(self.expected))
        for earlier, later in pairwise(self.firings):
            if _seconds(later["at"]) - _seconds(earlier["at"]) != 1:
                yield f"no firing between {earlier['at']} and {later['at']}"
        began, ended = (Counter(job for job, _ in self.wrote[what]) for what in ("began", "ended"))
        yield from (f"job {job} started {times} times" for job, times in began.items() if times > 1)
        for number, job in self.jobs.items():
            if not (ended[number] if job["status"] == "succeeded" else self._died_with_its_robot(job)):
                yield f"job {number} is {job['status']}, which is not true: {job['reason']}"
        for item in self.items:
            if not (self.done[item["reference"]] if item["status"] == "done" else item["status"] == "abandoned"):
                yield f"item {item['reference']} is {item['status']}, which is not true"

    def _died_with_its_robot(self, job):
        # A claim that was on its way when the robot died is stored a little later.
        return job["status"] == "lost" and any(at > _seconds(job["started_at"]) - 5 for at in self.deaths[job["robot"]])
