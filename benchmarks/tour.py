"""A day's use of cruxd that leaves out no route and no command.

A step is an operation and the command that does the same. Either may be None. It is sent the reply.
"""

from cruxd.protocol.accounts import callers
from cruxd.protocol.accounts import operations as accounts
from cruxd.protocol.base import new_id
from cruxd.protocol.branches import diffs, garbage, merging
from cruxd.protocol.changes import operations as crew
from cruxd.protocol.checks import operations as checks
from cruxd.protocol.forges import operations as forges
from cruxd.protocol.hosts import operations as fleet
from cruxd.protocol.hosts import polling as hosts
from cruxd.protocol.hosts.limits import Limits
from cruxd.protocol.leads import operations as leads
from cruxd.protocol.messages import operations as messages
from cruxd.protocol.runs import batches, digest, live, logs
from cruxd.protocol.runs import operations as runs
from cruxd.protocol.sandbox import operations as sandbox
from cruxd.protocol.schedules import operations as schedules
from cruxd.protocol.takeovers.operations import TakeOver
from cruxd.protocol.threads import operations as threads
from cruxd.protocol.web import operations as web
from tests.support.office import NO_LIMITS

FAR = "bbbbbbbbbbbb"  # a host that the tour itself plays

READS = {
    "Open threads": threads.List(),
    "A project's threads": threads.List(project="web", state="all"),
    "A new project's closed threads": threads.List(project="far", state="dropped"),
    "Search, a word of one thread": threads.List(search="needle", state="all"),
    "Search, a word of 1 in 100": threads.List(search="w190x", state="all"),
    "Search, a word of 1 in 15": threads.List(search="w28x", state="all"),
    "Search, three such words": threads.List(search="w26x w27x w28x", state="all"),
    "Search, seven commoner words": threads.List(search="w3x w4x w5x w6x w7x w8x w9x", state="all"),
    "Search, a word of every open thread": threads.List(search="the"),
    "Search, a common and a rare word": threads.List(search="th need", state="all"),
    "The thread with a tenth of all events": threads.Show(item=1, limit=100),
    "Tail": threads.Tail(project="web", after=0),
    "Projects": threads.Projects(),
    "Needs": threads.Needs(),
    "Open runs": runs.Ps(),
    "Digest": digest.Digest(),
    "Board": crew.SwarmStatus(),
    "What died": threads.List(state="died"),
    "Search, a number": threads.List(search="124", state="all"),
    "Inbox": web.Inbox(),
    "Timeline": web.Timeline(),
    "Gauges": web.Gauges(),
}


def steps(name):
    yield from _thread()
    yield from _change(name)
    yield from _schedule(name)
    yield from _forge()
    yield from _host()
    yield from _upkeep(name)


def _thread():
    item = (yield threads.NewThread(project="web", text="Fix it"), "push Fix")["id"]
    yield threads.Accept(item=item, title="Login"), f"accept {item} --title Login"
    yield threads.Activity(item=item, text="Hm"), f"activity Hm --item {item}"
    ask = threads.Need(item=item, kind="decide", question="Which?")
    yield ask, f"need Which? --item {item} --kind decide"
    yield threads.Answer(item=item, text="This"), f"answer {item} This"
    yield (
        threads.MoveThread(item=item, project="far", note="x"),
        f"route {item} --project far --note x",
    )
    yield runs.Spawn(item=item), f"spawn {item}"
    file = yield messages.Upload(name="a.txt", data="SGku"), None
    yield messages.Download(attachment=file["id"]), None
    yield messages.Say(item=item, text="Blue"), f"say {item} Blue"
    task = batches.Task(name="a.md", spawn=runs.Spawn(project="far", new="Fix"), fingerprint=FAR)
    yield batches.SpawnMany(tasks=[task]), None
    yield sandbox.Allow(item=item, hosts=["pkgs.test"]), f"allow {item} --host pkgs.test"
    yield runs.CancelRun(item=item, note="x"), f"cancel {item} --note x"
    yield threads.Done(item=item), f"done {item}"
    yield threads.Show(item=item), f"show {item}"
    yield threads.List(), "list"
    yield threads.Needs(), "needs"
    yield threads.Projects(), "projects"
    yield threads.Tail(after="now"), "tail --once --interval 0.1"
    yield runs.Ps(), "ps"
    yield digest.Digest(), "digest"
    yield digest.PushDigest(), None
    yield garbage.OpenAmong(items=[1, item]), None
    yield garbage.FinishedAmong(items=[1, item], runs=["0" * 12]), "gc"
    yield None, "supervise --new Fix"


def _schedule(name):
    task = runs.Spawn(project="far", new="Fix")
    add = schedules.AddSchedule(name=name, cron="@yearly", timezone="UTC", spawn=task)
    yield add, f"schedule add {name} @yearly Fix --project far"
    yield schedules.Schedules(), "schedule list"
    item = (yield schedules.RunSchedule(name=name), f"schedule run {name}")["item"]
    yield threads.Done(item=item), None
    yield schedules.PauseSchedule(name=name), f"schedule pause {name}"
    yield None, f"schedule resume {name}"
    yield schedules.RemoveSchedule(name=name), f"schedule remove {name}"


def _change(name):
    slug, agent, by_agent = {"slug": name}, {"agent": name}, {"slug": name, "actor": name}
    yield crew.GiveGrant(lead="lead-web", project="web"), "grant lead-web --project web"
    yield crew.AddAgent(name=name, project="web", outside=True), f"agent add {name} --outside"
    add = crew.AddChange(**slug, project="web", text="Fix")
    item = (yield add, f"change add {name} Fix")["item"]
    yield crew.EditChange(**slug, tasks=["x"]), f"change edit {name} --task x"
    yield crew.SwarmAssign(**slug, **agent), f"swarm assign {name} {name}"
    yield crew.ClaimChange(**by_agent), f"change claim {name} --actor {name}"
    yield crew.SwarmNudge(**agent, text="Go"), f"swarm nudge {name} Go"
    yield crew.CheckTasks(**slug, numbers=[1]), f"change check {name} 1"
    yield crew.SwarmStatus(), "board"
    yield from ((None, line) for line in ("agent list", "change list"))
    yield crew.SwarmStop(**agent), f"swarm stop {name}"
    yield crew.ReleaseChange(**slug), f"change release {name}"
    yield crew.RemoveAgent(**agent), f"agent remove {name}"
    yield runs.Spawn(item=item), None
    yield runs.Await(item=item, wait=60), f"wait {item}"
    yield checks.Check(item=item), None
    yield checks.AwaitChecked(item=item, wait=60), None
    yield checks.Refresh(), None
    yield logs.Logs(item=item), f"logs {item}"
    yield diffs.Diff(item=item), f"diff {item}"
    yield crew.Gather(**slug), f"change gather {name}"
    yield crew.RunGate(**slug, gate="tests"), f"change run {name} tests"
    yield crew.ReviewChange(**slug), f"change review {name}"
    yield runs.Await(item=item, wait=60), None
    yield merging.Merge(item=item, wait=60), f"merge {item}"
    job = yield merging.MergeMany(ready=True, wait=60), None
    yield merging.MergeProgress(job=job["errand"], text="testing"), None
    yield merging.Merges(), None
    yield None, f"check {item}"
    yield crew.ShowChange(**slug), f"change show {name}"
    yield crew.Complete(**slug), f"complete {name}"
    yield crew.RevokeGrant(project="web"), None


def _forge():
    spawn = forges.SpawnIssue(issue="1", project="hosted")
    item = (yield spawn, "spawn --issue 1 --project hosted")["item"]
    yield runs.Await(item=item, wait=60), None
    yield forges.OpenPull(item=item, wait=60), f"pr {item}"
    yield threads.Done(item=item), None


def _host():
    offer = hosts.Offer(name="far", projects={}, limits=Limits(**NO_LIMITS))
    yield hosts.TakeWork(host=FAR, turn=0, offer=offer, holding=()), None
    run = new_id()
    supervise = hosts.Supervise(run=run, host=FAR, host_name="far", new="Fix", project="far")
    opened = yield supervise, None
    yield hosts.Started(run=run, pid=1, session_id="s", workdir="/far"), None
    yield live.Progress(run=run, live=live.Live(doing="Bash(ls)")), None
    outcome = {"run": run, "ending": "reported", "session_id": "s", "workdir": "/far"}
    yield hosts.Deliver(run=run, outcome=outcome), None
    yield TakeOver(item=opened["item"], host=FAR, errand=run, process=("boot", 1, 1)), None
    yield hosts.Reply(errand=run, answer={}), None
    yield fleet.Hosts(), "hosts"
    yield fleet.Pause(paused=True), "pause"
    yield fleet.Pause(paused=False), "unpause"
    yield fleet.Drain(host="far", drained=True), "hosts drain far"
    yield fleet.Drain(host="far", drained=False), "hosts undrain far"
    yield fleet.ForgetHost(host="gone"), "hosts forget gone"
    yield leads.StartLead(project="far", host=FAR, backend="exec"), None
    yield leads.StopLead(project="far", host=FAR), None
    yield from ((None, f"swarm {verb} --project web") for verb in ("up", "status", "down"))
    yield None, "leads"


def _upkeep(name):
    yield accounts.AddAccount(name=name), f"account add {name}"
    yield accounts.SetPushTargets(name=name, push_urls=()), f"account push {name}"
    yield accounts.AddToken(name=name), f"account token {name}"
    yield accounts.Revoke(name=name), f"account revoke {name}"
    yield accounts.Accounts(), "account list"
    yield callers.WhoAmI(), None
    yield accounts.Settings(), "account settings"
    yield accounts.ChangeSettings(worker_silence={"minutes": 240}), None
    yield runs.Reconcile(), "reconcile"
    yield web.Listen(on=True), "web"
    yield web.PageAddress(), None
    yield web.SignInLink(), None
    yield web.SignOutEverywhere(), None
    yield from ((None, line) for line in ("init --yes --test true", "doctor", "daemon --restart"))
