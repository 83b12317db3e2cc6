"""Each robot's way into the broker. `redis_users` is imported late, which saves the embedded setup 7 MB."""

from urllib.parse import urlsplit
from uuid import UUID

from django.conf import settings

from robots.models import RobotToken
from worker.broker import folder_of


def _makes_users() -> bool:
    return not folder_of(settings.BROKER_URL) and not urlsplit(settings.ROBOT_BROKER_URL).password


def terms_for(token: RobotToken) -> dict[str, str]:
    if folder := folder_of(settings.BROKER_URL):
        # Another machine may have a folder at the same path, but not this file in it.
        proof = f"robot-{token.robot.uid.hex}"
        folder.mkdir(exist_ok=True)
        (folder / proof).touch()
        return {"broker_url": settings.BROKER_URL, "broker_proof": proof}
    if not _makes_users():
        return {"broker_url": settings.ROBOT_BROKER_URL}
    from robots import redis_users

    return {"broker_url": redis_users.url_for(token)}


def restore() -> None:
    if _makes_users():
        from robots import redis_users

        redis_users.restore()


def drop(robot_uid: UUID) -> None:
    if _makes_users():
        from robots import redis_users

        redis_users.drop(robot_uid)
