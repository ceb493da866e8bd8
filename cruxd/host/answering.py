"""Turns an errand into its reply, and decides which errands are carried out as durable jobs."""

from functools import partial
from pathlib import Path

import structlog
from anyio.lowlevel import checkpoint

from cruxd.config import Config
from cruxd.host import errands
from cruxd.host.jobs import Job
from cruxd.protocol.branches.merging import MergeBranches
from cruxd.protocol.changes.evidence import Tried, TryGate
from cruxd.protocol.checks.errands import CheckBranch
from cruxd.protocol.forges.errands import PublishBranch
from cruxd.protocol.hosts.polling import Errand, Reply
from cruxd.system.errors import Refusal
from cruxd.system.text import clean

log = structlog.get_logger()

# The other errands are quick, and safe to repeat.
_JOBS = (MergeBranches.task, CheckBranch.task, TryGate.task, PublishBranch.task)
_INTERRUPTED = (
    "The deploy was interrupted when its host stopped, and was not run again.\n"
    "It may have taken effect in part or in full. Check that before you deploy again."
)


async def reply_to(state: Path, config: Config, errand: Errand) -> Reply:
    """Carries the errand out. Whatever goes wrong becomes the reply, so nothing is retried."""
    work = partial(_attempt, state, config, errand)
    if errand.task not in _JOBS:
        return await work()
    return await Job(state, errand.id).carry_out(errand, work, _if_interrupted(errand))


def _if_interrupted(errand: Errand) -> Reply | None:
    """The reply to give after a crash, for a job that must not be repeated.

    It is a failure and not a refusal, so that the thread shows it even if nobody is waiting.
    """
    if errand.task == TryGate.task and errand.details.get("gate") == "deploy":
        return Reply(errand=errand.id, answer=Tried(failure=_INTERRUPTED).model_dump())
    return None


async def _attempt(state: Path, config: Config, errand: Errand) -> Reply:
    try:
        reply = Reply(errand=errand.id, answer=await errands.do(state, config, errand))
        reply.model_dump_json()  # fails now, and not at every delivery, if it cannot be sent
    except (Refusal, OSError, ValueError) as error:
        return Reply(errand=errand.id, refusal=clean(str(error)))
    except Exception:
        # Stopping the daemon can reach a job's thread as an error. That is no answer, so this
        # raises the cancellation instead, and the job is taken up again after the restart.
        await checkpoint()
        log.exception("errand_failed", errand=errand.id, task=errand.task)
        return Reply(errand=errand.id, refusal="The host met a fault, which is in its log.")
    return reply
