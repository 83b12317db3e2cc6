"""What the server and the robots agree on about the broker."""

from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

from kombu import transport

FOLDER_SCHEME = "folder"
RUN_JOB = "robot.run_job"
CHECK_IN = "robot.check_in"

transport.TRANSPORT_ALIASES[FOLDER_SCHEME] = "worker.protocol.directory_transport:Transport"


def folder_url(folder: Path) -> str:
    return f"{FOLDER_SCHEME}://localhost/{quote(str(folder), safe='')}"


def folder_of(url: str) -> Path | None:
    scheme, _, rest = url.partition("://localhost/")
    return Path(unquote(rest)) if scheme == FOLDER_SCHEME else None


def celery_settings(url: str) -> dict[str, Any]:
    redis_options = {"ack_emulation": False, "socket_connect_timeout": 2, "socket_timeout": 5}
    return {
        # Not broker_url, which another project's CELERY_BROKER_URL would override.
        "broker_read_url": url,
        "broker_write_url": url,
        "broker_transport_options": {"folder": folder} if (folder := folder_of(url)) else redis_options,
        "broker_connection_max_retries": None,
        "broker_connection_retry_on_startup": True,
        "broker_channel_error_retry": True,
        "task_ignore_result": True,
        "worker_enable_remote_control": False,
        "worker_hijack_root_logger": False,
        # The server sends only what can start now, so there is nothing to hold back.
        "worker_prefetch_multiplier": 0,
        "worker_cancel_long_running_tasks_on_connection_loss": False,
    }


WORKER_OPTIONS: dict[str, Any] = {"pool_cls": "threads", "without_gossip": True, "without_mingle": True}
