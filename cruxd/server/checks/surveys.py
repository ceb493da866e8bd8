"""Keeps standings true while the user commits, merges and squashes behind cruxd's back.

Each host is asked once a minute how the watched branches stand, and also whenever someone is about
to read a list. A branch is watched while its thread is open, and for a week after that if it has
not been merged.
"""

from collections import defaultdict

from cruxd.protocol.checks.errands import Sight, SurveyBranches, Surveyed
from cruxd.protocol.checks.operations import Refresh
from cruxd.protocol.checks.routes import Refreshed
from cruxd.server.checks import flow, records
from cruxd.server.checks.queries import WATCH_BRANCH, WATCHED_BRANCHES
from cruxd.server.checks.standing import Record
from cruxd.server.hosts import errands, hosts
from cruxd.server.hosts.queries import GET_ERRAND, SentErrand
from cruxd.server.hub import Caller, Handler, Hub, Pending, fingerprint
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.states import CLOSED
from cruxd.system.errors import Refusal

_INTERVAL = 60
_MOST = 500  # the newest watched branches; older ones are looked at when they are merged or checked
_AFTER_CLOSING = 7 * 86400


async def _watched(tx: Tx, project: str | None) -> dict[tuple[str, str], list[Record]]:
    """The branches to look at, by host and project. It stops watching those that are finished."""
    groups = defaultdict(list)
    items = await tx.all(WATCHED_BRANCHES, project=project, limit=_MOST)
    for record in (await records.among(tx, items)).values():
        sight = record.facts.sight
        untouched = sight.head and not (sight.has_work or sight.unsaved)
        finished = record.state == "dropped" or sight.merged_as or untouched
        if record.state in CLOSED and (finished or tx.now - record.updated_at > _AFTER_CLOSING):
            await tx.run(WATCH_BRANCH, item=record.item, watched=False)
        elif not (record.stage or record.running):
            groups[record.host, record.project].append(record)
    return groups


async def _ask(tx: Tx, errand: str, group: list[Record], **how: bool) -> bool:
    """Sends a survey, unless its host cannot be reached."""
    host, project = await hosts.load(tx, group[0].host), group[0].project
    if not host or host.unreachable:
        return False
    subjects, neighbours = tuple(map(records.subject, group)), await records.neighbours(tx, project)
    asked = SurveyBranches(project=project, subjects=subjects, neighbours=neighbours, **how)
    await errands.send(tx, errand, host.id, asked, _INTERVAL)
    return True


async def duty(hub: Hub, tx: Tx) -> float:
    tx.watch(flow.SURVEY_TOPIC)
    for (host, project), group in (await _watched(tx, None)).items():
        # While one survey is unanswered, as on a slow disk, no second one is piled on top of it.
        errand = fingerprint(f"{host} {project} {int(tx.now // (10 * _INTERVAL))}")[:16]
        if not await errands.exists(tx, errand):
            await _ask(tx, errand, group)
    return _INTERVAL


async def refresh(tx: Tx, caller: Caller, op: Refresh) -> Refreshed | Pending[Refreshed]:
    fresh, waiting, asked = True, False, []
    for place, group in (await _watched(tx, caller.project or op.project)).items():
        errand = fingerprint(f"{op.errand} {place}")[:32]
        tx.watch(f"errand:{errand}")
        if sent := await tx.first(GET_ERRAND, id=errand):
            waiting |= sent.reply is None
            asked.append(errand)
        elif await _ask(tx, errand, group, awaited=True, retest=op.retest):
            waiting = True
        else:
            fresh = False
    if waiting:
        return Pending({"fresh": False})
    for errand in asked:
        await errands.forget(tx, errand)
    return {"fresh": fresh}


async def _take_survey(
    tx: Tx, errand: SentErrand, asked: SurveyBranches, answer: Surveyed | Refusal
) -> None:
    if not asked.awaited:
        await errands.forget(tx, errand.id)
    if isinstance(answer, Refusal):
        return
    known = {subject.item: subject.known for subject in asked.subjects}
    for item in sorted(known if asked.retest else answer.sights):
        record = await records.find(tx, item)
        if not record or record.stage or record.running or record.facts.sight != known[item]:
            continue  # A run or a check since the host was asked knows better than this answer.
        if item in answer.sights:
            record = await flow.see(tx, record, answer.sights[item])
        await _test_again(tx, record, known[item], asked.retest)


async def _test_again(tx: Tx, record: Record, before: Sight, retest: bool) -> None:
    """Tests what has no verdict that could still hold. Nothing is sent back: the user is at work.

    Testing every branch at each move of the target would keep a laptop busy all day. So a verdict
    on an older target is renewed only with `retest`, and stands until then.
    """
    facts, sight = record.facts, record.facts.sight
    testable = sight.has_work and not (sight.merged_as or sight.conflicts or sight.trouble)
    if not (testable and facts.reported) or record.state in CLOSED:
        return
    if (await threads.load(tx, record.item)).change:  # the coordinator gathers its evidence
        return
    moved = (sight.head, sight.target) != (before.head, before.target)
    if moved and facts.tests in ("none", "base-failing") and not facts.no_tests:
        await flow.begin(tx, record)
    elif retest and facts.outdated and not record.errand:
        await flow.begin(tx, record, quietly=True)


FOLLOW_UPS: list[errands.FollowUp] = [_take_survey]
HANDLERS: list[Handler] = [refresh]
