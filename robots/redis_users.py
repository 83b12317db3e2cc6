"""A Redis user for each robot, which can only consume."""

import logging
from contextlib import suppress
from functools import cache
from urllib.parse import urlsplit
from uuid import UUID

import redis
from django.conf import settings
from django.core.exceptions import ValidationError

from orchestrator.access.models import digest
from robots.dispatch import robot_queue
from robots.models import RobotState, RobotToken

logger = logging.getLogger(__name__)

# kombu keeps a queue's further priorities under its name, these two bytes and a digit.
PRIORITY_SEPARATOR = "\x06\x16"


@cache
def _redis(url: str) -> redis.Redis:
    return redis.Redis.from_url(url, socket_timeout=3, socket_connect_timeout=3, decode_responses=True)


def _user(robot_uid: UUID) -> str:
    return f"robot-{robot_uid.hex}"


def _password(token: RobotToken) -> str:
    # Derived, so that every server gives the same one and none is stored.
    return digest(f"broker:{token.digest}")


def _create(token: RobotToken) -> None:
    queue = robot_queue(token.robot_id)
    consume = [f"~{queue}", f"~{queue}{PRIORITY_SEPARATOR}*", "~group.*", "+ping", "+select", "+brpop"]
    report_to_flower = ["+multi", "+exec", "(&/*.celeryev/* +publish)"]
    rules = ["reset", "on", f"#{digest(_password(token))}", *consume, *report_to_flower]
    _redis(settings.BROKER_URL).execute_command("ACL", "SETUSER", _user(token.robot.uid), *rules)


def url_for(token: RobotToken) -> str:
    try:
        _create(token)
    except redis.ResponseError as error:
        raise ValidationError(
            f"Redis does not let the server make a login for this robot ({str(error)[:80]}). It needs Redis 7 "
            "with ACL SETUSER allowed, or ORCHESTRATOR_ROBOT_BROKER_URL with a login for robots."
        ) from None
    except redis.RedisError as error:
        logger.warning("Redis does not answer, so robot %s gets its login later: %s", token.robot, error)
    address = urlsplit(settings.ROBOT_BROKER_URL or settings.BROKER_URL)
    place = address.netloc.rpartition("@")[2]
    return address._replace(netloc=f"{_user(token.robot.uid)}:{_password(token)}@{place}").geturl()


def restore() -> None:
    """Redis forgets its users when it restarts. Those of expired tokens are removed here."""
    with suppress(redis.RedisError):
        present = set(_redis(settings.BROKER_URL).execute_command("ACL", "USERS"))
        in_use = RobotToken.valid().filter(pk__in=RobotState.objects.values("token")).select_related("robot")
        for token in in_use:
            if _user(token.robot.uid) not in present:
                _create(token)
        without_token = RobotState.objects.exclude(token__in=RobotToken.valid())
        for uid in without_token.values_list("robot__uid", flat=True):
            if _user(uid) in present:
                drop(uid)


def drop(robot_uid: UUID) -> None:
    """Redis also closes the user's connections."""
    _redis(settings.BROKER_URL).execute_command("ACL", "DELUSER", _user(robot_uid))
