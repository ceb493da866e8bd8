"""A scripted night's work, with every ending in it, for the page to show."""

from cruxd.contract.outcome import Cancel
from cruxd.protocol.changes.operations import AddAgent, AddChange, GiveGrant
from cruxd.protocol.checks.evidence import Evidence
from cruxd.protocol.runs.operations import Spawn
from cruxd.protocol.threads.operations import Activity, Need, NewThread
from cruxd.server.checks import evidence

REPORT = """\
The checkout test no longer flakes. It **raced the cart's debounce**: the test pressed Pay before
the total had settled.

- It now waits for the total, not for 300 ms
- `useCart` cancels its timer on unmount

| Suite | Before | After |
|---|--:|--:|
| checkout, 200 runs | 17 failed | 0 failed |
""".replace("before\nthe", "before the")

_WORKED = {"turns": 23, "workdir": "/code/shop", "diffstat": "3 files, +41 -12"}
_CANCEL = Cancel(actor="user", note="we are keeping the old logo")
# Project, title, minutes, and how it ended.
_RUNS = [
    ("shop", "Flaky checkout test", 24, {"report": REPORT, **_WORKED}),
    ("api", "Upgrade to Postgres 16", 95, {"ending": "died", "cause": "timeout"}),
    ("api", "Rate limits", 41, {"report": "Each token now gets 60 requests a minute.", **_WORKED}),
    ("shop", "Image audit", 33, {"ending": "unreadable", "report": "Of 412 ima", "partial": True}),
    ("shop", "New logo", 9, {"ending": "cancelled", "cancel": _CANCEL}),
]


async def work(office, rounds=1):
    """Threads 1 to 5 end as `_RUNS` has it; then come one need, one live run and one idle."""
    host = office.host(projects=("shop", "api"))
    for project, title, minutes, fields in _RUNS * rounds:
        await office.do(Spawn(project=project, title=title, new=f"{title}: see to it tonight."))
        [job] = await host.take()
        office.now += minutes * 60 / rounds
        await host.end(job, **fields, seconds=minutes * 60, cost_usd=minutes * 0.035)
    asking = await office.do(
        NewThread(project="api", title="Retire the v1 API", text="Remove /v1.")
    )
    question = "Two clients still call `/v1/orders`. Keep it until March, or remove it now?"
    await office.do(Need(item=asking["id"], kind="decide", question=question, actor="lead-api"))
    live = await office.do(Spawn(project="shop", title="Search as you type", new="Add search."))
    await host.take()
    office.now += 40
    note = {"text": "The index builds in 2 s.", "status": "writing tests for the ranking"}
    await office.do(Activity(item=live["item"], actor="lead-shop", **note))
    await office.do(NewThread(project="shop", text="Why is the footer blue on the returns page?"))
    return host


async def changes(office):
    """One change that nobody has begun, and one whose tests have failed."""
    await office.do(GiveGrant(lead="lead-shop", project="shop", seconds=3600))
    await office.do(AddAgent(name="builder", project="shop", role="backend"))
    await office.do(AddChange(slug="gift-cards", project="shop", text="Sell gift cards."))
    text = "Refund to the original card.\n\n- [x] Add the endpoint\n- [x] Email the customer"
    item = (await office.do(AddChange(slug="refunds", project="shop", text=text)))["item"]
    head = "9f3a1c0b22de" * 3 + "0000"
    await office.sql(f"UPDATE changes SET head = '{head}', has_worktree = TRUE WHERE item = {item}")
    where = f"branch = 'crux/{item}', workdir = '/code/shop', base = '{'0' * 40}'"
    await office.sql(f"UPDATE items SET {where} WHERE id = {item}")
    passes = "".join(f"tests/test_cart.py::test_errors_{n} PASSED\n" for n in range(40))
    detail = f"{passes}FAILED test_refund: expected <Money 12.00>"
    failure = Evidence(gate="tests", head=head, passed=False, at=office.now, detail=detail)
    await office.transact(lambda tx: evidence.record(tx, item, failure))
