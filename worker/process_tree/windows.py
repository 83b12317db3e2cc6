"""Each tree is a Job Object, which Windows kills when its handle closes, as it does if the robot dies."""

import ctypes
import subprocess
import sys
import threading
from ctypes import wintypes
from pathlib import Path

import psutil

assert sys.platform == "win32"

CREATE_SUSPENDED = 0x4
KILL_ON_JOB_CLOSE = 0x2000
EXTENDED_LIMIT_INFORMATION = 9
PROCESS_SET_QUOTA_AND_TERMINATE = 0x0101

kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
kernel32.CreateJobObjectW.restype = kernel32.OpenProcess.restype = wintypes.HANDLE


class BasicLimits(ctypes.Structure):
    _fields_ = (
        ("user_time_limits", ctypes.c_int64 * 2),
        ("flags", wintypes.DWORD),
        ("working_set_sizes", ctypes.c_size_t * 2),
        ("active_process_limit", wintypes.DWORD),
        ("affinity", ctypes.c_size_t),
        ("priority_and_scheduling_class", wintypes.DWORD * 2),
    )


class ExtendedLimits(ctypes.Structure):
    _fields_ = (("basic", BasicLimits), ("io_counters", ctypes.c_uint64 * 6), ("memory", ctypes.c_size_t * 4))


def _checked(result: int | None) -> int:
    if not result:
        raise ctypes.WinError(ctypes.get_last_error())
    return result


def warm_up() -> None:
    """A Job Object is made at once, so there is nothing to prepare."""


class ProcessTree:
    def __init__(self, command: list[str], folder: Path, environment: dict[str, str], output: int) -> None:
        self._lock = threading.Lock()
        # Suspended until it is in the job, or a child started at once would escape.
        self._process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            creationflags=CREATE_SUSPENDED | subprocess.CREATE_NEW_PROCESS_GROUP,
        )
        try:
            self._job: wintypes.HANDLE | None = self._enclose(self._process.pid)
            psutil.Process(self._process.pid).resume()
        except BaseException:
            self._process.kill()
            raise

    @staticmethod
    def _enclose(pid: int) -> wintypes.HANDLE:
        job = wintypes.HANDLE(_checked(kernel32.CreateJobObjectW(None, None)))
        limits = ExtendedLimits(basic=BasicLimits(flags=KILL_ON_JOB_CLOSE))
        size = ctypes.sizeof(limits)
        _checked(kernel32.SetInformationJobObject(job, EXTENDED_LIMIT_INFORMATION, ctypes.byref(limits), size))
        process = wintypes.HANDLE(_checked(kernel32.OpenProcess(PROCESS_SET_QUOTA_AND_TERMINATE, False, pid)))
        try:
            _checked(kernel32.AssignProcessToJobObject(job, process))
        finally:
            kernel32.CloseHandle(process)
        return job

    def kill(self) -> None:
        with self._lock:
            if self._job:
                kernel32.TerminateJobObject(self._job, 1)
                kernel32.CloseHandle(self._job)
                self._job = None

    def wait(self) -> int:
        exit_code = self._process.wait()
        self.kill()
        return exit_code
