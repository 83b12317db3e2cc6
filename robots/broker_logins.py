"""Each robot's way into the broker. `redis_users` is imported late, which saves the embedded setup 7 MB."""

from functools import partial
from urllib.parse import urlsplit

from django.conf import settings
from django.db import transaction

from robots.models import Robot, RobotState, RobotToken
from worker.protocol.broker import folder_of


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


def drop_on_commit(robot: Robot) -> None:
    if _makes_users():
        from robots import redis_users

        transaction.on_commit(partial(redis_users.drop, robot.uid), robust=True)


def revoke_token(token: RobotToken) -> None:
    """If a robot is connected with the token, it goes offline and loses its broker login too."""
    token.revoke()
    if RobotState.objects.filter(token=token).update(token=None, is_connected=False):
        drop_on_commit(token.robot)
