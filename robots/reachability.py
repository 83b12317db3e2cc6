"""Says why the server cannot reach a robot, or the script of one of its jobs."""

from collections.abc import Iterable

from django.utils import timezone

from robots.models import Job, RobotState, RobotToken, Status


def token_problems(states: Iterable[RobotState]) -> dict[int, str]:
    """Returns "revoked" or "expired" by robot id, if that is true of the token that the robot last used."""
    tokens_in_use = {state.robot_id: state.token_id for state in states if state.last_heartbeat}
    problems = {}
    now = timezone.now()
    for token in RobotToken.objects.filter(robot__in=tokens_in_use):
        token_id = tokens_in_use[token.robot_id]
        # Revoking a token removes it from the state.
        if token.revoked_at and token_id is None:
            problems[token.robot_id] = "revoked"
        elif token.pk == token_id and token.expires_at and token.expires_at <= now:
            problems[token.robot_id] = "expired"
    return problems


def why_cannot_be_ended(job: Job) -> str:
    """Says why a request to stop or interrupt does not reach a running or lost job now."""
    if job.status == Status.LOST and not job.is_unreported:
        return "The job's script is not running any more, so there was nothing to end."
    check = "The script may still be running, so end it on the robot's machine."
    state = RobotState.objects.filter(robot=job.robot_id).first() if job.robot_id else None
    if state is None:
        return f"Robot {job.robot_name} has been deleted, so it cannot be told to end the job. {check}"
    problem = token_problems([state]).get(state.robot_id)
    if problem:
        return f"The token of robot {job.robot_name} is {problem}, so it cannot be told to end the job. {check}"
    if job.status == Status.LOST or not state.is_online:
        return (
            f"Robot {job.robot_name} is not reporting on the job, so the script may still be running. "
            "The robot gets the request if it comes back."
        )
    return ""
