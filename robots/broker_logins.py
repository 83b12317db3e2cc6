"""Gives each robot its login to the broker, and takes it away again.

The functions import `redis_users` only when they need it. That saves 7 MB on a server without Redis.
"""

from urllib.parse import urlsplit

from django.conf import settings

from orchestrator.db.commits import after_commit
from robots.models import Robot, RobotState, RobotToken
from worker.protocol.broker import embedded_broker_directory
from worker.protocol.robots import BrokerLogin


def _manages_redis_users() -> bool:
    """False with the embedded broker, and if the settings give all robots one shared login."""
    is_embedded = embedded_broker_directory(settings.BROKER_URL) is not None
    has_shared_login = bool(urlsplit(settings.ROBOT_BROKER_URL).password)
    return not is_embedded and not has_shared_login


def create_login(token: RobotToken) -> BrokerLogin:
    directory = embedded_broker_directory(settings.BROKER_URL)
    if directory:
        # The robot looks for this file to check that it sees the same directory as the server.
        # Another machine may have a directory with the same path.
        proof = f"robot-{token.robot.uid.hex}"
        directory.mkdir(exist_ok=True)
        (directory / proof).touch()
        return BrokerLogin(broker_url=settings.BROKER_URL, broker_proof=proof)
    if not _manages_redis_users():
        return BrokerLogin(broker_url=settings.ROBOT_BROKER_URL)
    from robots import redis_users

    return BrokerLogin(broker_url=redis_users.create_login_url(token))


def sync_logins() -> None:
    if _manages_redis_users():
        from robots import redis_users

        redis_users.sync_users()


def delete_login_on_commit(robot: Robot) -> None:
    if _manages_redis_users():
        from robots import redis_users

        after_commit(redis_users.delete_user, robot.uid)


def revoke_token(token: RobotToken) -> None:
    """If a robot is connected with the token, it goes offline and loses its broker login too."""
    token.revoke()
    was_in_use = RobotState.objects.filter(token=token).update(token=None, is_connected=False)
    if was_in_use:
        delete_login_on_commit(token.robot)
