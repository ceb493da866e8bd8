"""The tick: hold the lease, build each project's view, and act on it, in one transaction."""

from typing import get_args

from cruxd.protocol.changes.facts import COORDINATOR
from cruxd.protocol.changes.names import LeadAct
from cruxd.server.changes import changes, claims, evidence, ledger, roster, turns
from cruxd.server.changes.policy import gates, rules
from cruxd.server.changes.policy.actions import Action, Agent, Decision, Loop, Message, Record
from cruxd.server.changes.queries import STOP_LOOP
from cruxd.server.checks import reviews
from cruxd.server.hosts import hosts
from cruxd.server.hub import Hub
from cruxd.server.store import Tx
from cruxd.server.threads import threads
from cruxd.server.threads.topics import QUIET
from cruxd.system.text import one_line

LEASE_TICKS = 3


async def duty(hub: Hub, tx: Tx) -> float:
    policy = rules.Policy(**dict(hub.config().coordinator))
    tx.watch(changes.TOPIC)  # ordinary runs and threads never ring it
    if await hub.holds(tx, "coordinator", ttl=policy.tick * LEASE_TICKS):
        await _coordinate(tx, policy)
    return policy.tick


async def _coordinate(tx: Tx, policy: rules.Policy) -> None:
    live, grants = await changes.live(tx), await roster.grants(tx)
    granted = {project: grant for project, grant in grants.items() if grant.in_force(tx.now)}
    for project in sorted({change.project for change in live if change.ready} - set(granted)):
        await _act(tx, project, "NoLead", rules.no_lead(project, grants.get(project)))

    # Nothing is decided about a change until every ending of its runs has been taken into account.
    behind = await turns.behind_on(tx) if live else set()
    live = [change for change in live if change.item not in behind]
    members = await roster.members(tx) if live else {}
    done = await ledger.of_live_changes(tx) if live else {}
    for project, grant in granted.items():
        view = rules.View(
            now=tx.now,
            policy=policy,
            grant=grant,
            changes=[change for change in live if change.project == project],
            roster={name: agent for name, agent in members.items() if agent.project == project},
            needs=await changes.open_needs(tx, project),
            ledger=done,
            withheld=await _withheld(tx, project) if live else frozenset(),
        )
        for rule, action in rules.decide(view):
            await _act(tx, project, rule, action)

    for change in live:  # evidence is gathered even in a project that has no grant
        await evidence.gather(tx, change, policy.tick)


async def _withheld(tx: Tx, project: str) -> frozenset[str]:
    """The gates that some host of the project would refuse to run for a lead."""
    offers = (host.offer for host in (await hosts.everyone(tx)).values() if host.offer)
    allowed = [offer.lead_may[project] for offer in offers if project in offer.lead_may]
    return frozenset(act for act in get_args(LeadAct) for acts in allowed if act not in acts)


async def _act(tx: Tx, project: str, rule: str, action: Action) -> None:
    if await ledger.thread_of(tx, action.key) is None:
        item, outcome = await _perform(tx, project, action)
        await ledger.enter(tx, action.key, item, type(action).__name__, rule, outcome)


async def _perform(tx: Tx, project: str, action: Action) -> tuple[int, str]:
    """Takes an action. Returns the thread that it concerned, and a line for the ledger."""
    if isinstance(action, Decision):
        return await _raise(tx, project, action), action.question
    item = action.item
    assert item is not None
    match action:
        case Message(to=to, text=text):
            await claims.tell(tx, project, item, to, COORDINATOR, text)
            return item, f"to {to}: {text}"
        case Record(why=why):
            change = await changes.load(tx, item)
            quiet = not gates.needs_author(change)
            await claims.release(tx, change, COORDINATOR, why, quiet=quiet)
            return item, f"released the claim: {why}"
        case Agent():
            run = await reviews.start(tx, item)
            return item, f"started the reviewer {run.id}" if run else "asked the owner to go on"
        case Loop(verb="start", agent=name):
            member = await roster.crew_member(tx, name)
            await claims.take(tx, await changes.load(tx, item), member, COORDINATOR)
            return item, f"started the loop of {name}"
        case Loop(agent=name):
            await tx.run(STOP_LOOP, item=item)
            return item, f"stopped the loop of {name}"


async def _raise(tx: Tx, project: str, decision: Decision) -> int:
    if decision.item is None:
        thread = await threads.create(tx, project, decision.question, COORDINATOR, title="no-lead")
    else:
        thread = await threads.load(tx, decision.item)
    topic = QUIET if decision.quiet else "activities"
    await threads.raise_need(tx, thread, "decide", decision.question, COORDINATOR, topic=topic)
    thread.status = one_line(f"needs you: {decision.question}")
    await threads.save(tx, thread)
    return thread.id
