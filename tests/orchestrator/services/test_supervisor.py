"""The supervisor restarts a service that has ended."""

from types import SimpleNamespace
from unittest.mock import Mock

from orchestrator.services import supervisor


def test_restarts_back_off_until_the_service_has_run_for_a_while(monkeypatch):
    clock = SimpleNamespace(now=100.0)
    monkeypatch.setattr(supervisor, "time", SimpleNamespace(monotonic=lambda: clock.now))
    start_process = Mock()
    start_process.return_value.poll.return_value = 1
    monkeypatch.setattr(supervisor.subprocess, "Popen", start_process)
    monkeypatch.setattr(supervisor.Service, "_log_output", Mock())
    service = supervisor.Service("web", ["orchestrator"], {})
    service.keep_running()

    def measure_restart_delay(run_time):
        clock.now += run_time
        ended_at = clock.now
        starts = start_process.call_count
        service.keep_running()
        while start_process.call_count == starts:
            clock.now += 0.5
            service.keep_running()
        return clock.now - ended_at

    run_times = [1, 1, 1, 1, 1, 1, 1, 60, 1]
    assert [measure_restart_delay(run_time) for run_time in run_times] == [0.5, 1, 2, 4, 8, 10, 10, 0, 0.5]
