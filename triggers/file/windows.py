"""What Windows can tell about a file, and Python's standard library cannot."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import wintypes

assert sys.platform == "win32"

GENERIC_READ = 0x80000000
FILE_READ_ATTRIBUTES = 0x80
FILE_SHARE_READ = 1
FILE_SHARE_WRITE = 2
FILE_SHARE_DELETE = 4
OPEN_EXISTING = 3
FILE_BASIC_INFO = 0
ERROR_SHARING_VIOLATION = 32
INVALID_HANDLE_VALUE = wintypes.HANDLE(-1).value
# Windows counts in steps of 100 ns from the year 1601.
UNIX_EPOCH = 116_444_736_000_000_000

kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
kernel32.CreateFileW.restype = wintypes.HANDLE
kernel32.CreateFileW.argtypes = (
    wintypes.LPCWSTR,
    wintypes.DWORD,
    wintypes.DWORD,
    wintypes.LPVOID,
    wintypes.DWORD,
    wintypes.DWORD,
    wintypes.HANDLE,
)
kernel32.GetFileInformationByHandleEx.argtypes = (wintypes.HANDLE, ctypes.c_int, wintypes.LPVOID, wintypes.DWORD)
kernel32.CloseHandle.argtypes = (wintypes.HANDLE,)


class FileBasicInfo(ctypes.Structure):
    _fields_ = (
        ("CreationTime", wintypes.LARGE_INTEGER),
        ("LastAccessTime", wintypes.LARGE_INTEGER),
        ("LastWriteTime", wintypes.LARGE_INTEGER),
        ("ChangeTime", wintypes.LARGE_INTEGER),
        ("FileAttributes", wintypes.DWORD),
    )


def is_open_for_writing(os_path: str) -> bool:
    """Windows refuses to open a file without FILE_SHARE_WRITE while somebody may write to it."""
    try:
        with _opened(os_path, GENERIC_READ, FILE_SHARE_READ | FILE_SHARE_DELETE):
            return False
    except OSError as error:
        return error.winerror == ERROR_SHARING_VIOLATION


def change_time_ns(os_path: str) -> int:
    """When the file was last written, renamed or moved. It is 0 if Windows cannot tell."""
    info = FileBasicInfo()
    try:
        with _opened(os_path, FILE_READ_ATTRIBUTES, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE) as handle:
            kernel32.GetFileInformationByHandleEx(handle, FILE_BASIC_INFO, ctypes.byref(info), ctypes.sizeof(info))
    except OSError:
        return 0
    return max(0, int(info.ChangeTime) - UNIX_EPOCH) * 100


@contextmanager
def _opened(os_path: str, access: int, sharing: int) -> Iterator[int]:
    handle = kernel32.CreateFileW(os_path, access, sharing, None, OPEN_EXISTING, 0, None)
    if handle == INVALID_HANDLE_VALUE:
        raise ctypes.WinError(ctypes.get_last_error())
    try:
        yield handle
    finally:
        kernel32.CloseHandle(handle)
