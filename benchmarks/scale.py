"""Times every route, page, duty, MCP tool and command against stores of several sizes.

Each store has its own real daemon. They take turns, and the best time counts, so that other load
on the machine falls on all alike.
"""

import http.client
import json
import re
import shutil
import socket
import subprocess
import time
from collections import defaultdict
from contextlib import ExitStack, closing, contextmanager
from itertools import cycle
from urllib.parse import urlencode, urlsplit

import anyio
import click

from benchmarks import history, tour
from cruxd.cli.group import cruxd
from cruxd.protocol.catalog import operations
from cruxd.protocol.changes.operations import AddAgent, AddChange, GiveGrant
from cruxd.protocol.runs.operations import Spawn
from cruxd.protocol.threads.operations import NewThread
from cruxd.server.duties import DUTIES
from cruxd.server.web.app import _VIEWS
from cruxd.system import identity, paths
from tests.support import github
from tests.support.office import opened
from tests.support.repos import make_repo
from tests.support.world import World

# Threads, how many of them lie open, and how many needs and queued runs wait.
STORES = {
    "1,000 threads": (1000, 50, 20),
    "100,000": (100_000, 50, 20),
    "100,000, half open": (100_000, 50_000, 20),
    "And 1,000 needs and queued runs": (100_000, 50_000, 1000),
}
PAGES = (
    *("/", "/threads", "/threads/1", "/threads/1/posts/0", "/threads/{ran}/progress"),
    *("/threads/{queued}", "/projects", "/board", "/timeline", "/live"),
    *("/queue", "/attachments/{attachment}"),
    *("/threads/{branched}/review", "/threads/{branched}/review/lines"),
)
# `server` and `mcp` are timed as `daemon` and the tools. The others do not use this store.
UNTIMED = {"help", "demo", "completion", "service", "database", "server", "mcp", "takeover"}
WORKER = """\
[ -f .git ] && [ ! -e $CRUX_ITEM ] && { touch $CRUX_ITEM; git add .; git commit -m Work; } >&2
echo Working >&2
echo '{"type":"result","subtype":"success","is_error":false,"result":"VERDICT: approve"}'
"""


class Store:
    def __init__(self, world):
        self.world, self.times = world, defaultdict(list)
        make_repo(world.cwd)
        (world.home / "worker.sh").write_text(WORKER)
        (world.config_dir / "gates.toml").write_text("push.required = false")
        world.configure(
            worker={"command": ["sh", world.home / "worker.sh"]},
            projects={"web": {"repo": world.cwd, "test": "true"}},
        )
        world.crux("web", "--port", 0)
        self.route(NewThread(project="web", text="The first"))
        self.queued = self.route(Spawn(project="far", new="It has no host"))["item"]
        self.ran = world.json("supervise", "--new", "It has logs")["item"]
        self.branched = self.route(Spawn(project="web", new="It has a branch"))["item"]
        world.crux("wait", self.branched, "--checked")
        self.route(GiveGrant(lead="lead-far", project="far"))
        for name in map("standing-{}".format, range(10)):
            self.route(AddAgent(name=name, project="far", outside=True))
            self.route(AddChange(slug=name, project="far", text="Fix", ready=True))

    @contextmanager
    def timing(self, kind, name):
        began = time.perf_counter()
        yield
        self.times[kind, name].append((time.perf_counter() - began) * 1000)

    def fetch(self, key, method, path, body=None, site=None, **headers):
        with closing(http.client.HTTPConnection(site or "cruxd")) as connection:
            if not site:
                connection.sock = socket.socket(socket.AF_UNIX)
                connection.sock.connect(paths.socket_address(self.world.state))
            with self.timing(*key):
                connection.request(method, path, body, headers)
                reply = connection.getresponse()
                reply.body = reply.readline() if path == "/live" else reply.read()
        assert reply.status == 200, (key, reply.status, reply.body)
        return reply

    def route(self, op, key=None):
        method, template = str(op.route).split()
        fields = op.model_dump(mode="json", exclude_unset=True)
        path, body = template.format(**fields), json.dumps(fields).encode()
        if method == "GET":
            path, body = f"{path}?{urlencode(fields)}", None
        return json.loads(self.fetch(key or ("route", str(op.route)), method, path, body).body)

    def sign_in(self):
        link = urlsplit(self.world.json("web")["url"])
        self.browser = {"site": link.netloc, "Origin": f"http://{link.netloc}"}
        form = urlencode({"link": link.path})
        reply = self.fetch(("route", "POST /sign-in"), "POST", "/sign-in", form, **self.browser)
        self.browser["Cookie"] = reply.getheader("Set-Cookie").partition(";")[0]
        self.browser["Crux-Session"] = json.loads(reply.body)["session"]
        upload = ("route", "POST /attachments"), "POST", "/attachments?name=a.txt", "A file."
        self.attachment = json.loads(self.fetch(*upload, **self.browser).body)["id"]
        self.mcp = self.world.start("mcp", stdin=subprocess.PIPE)
        client = {"name": "benchmark", "version": "1"}
        self.rpc("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)

    def rpc(self, method, **params):
        request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        print(json.dumps(request), file=self.mcp.stdin, flush=True)
        return json.loads(self.mcp.stdout.readline())["result"]

    def read(self):
        for label, op in tour.READS.items():
            self.route(op, ("read", label))
            self.route(op)
        for path in ("/metrics", "/healthz"):
            self.fetch(("route", f"GET {path}"), "GET", path)
        for path in PAGES:
            self.fetch(("page", path), "GET", path.format(**vars(self)), **self.browser)

    def submit_forms(self):
        for path, verb in (("/threads", "push"), (f"/threads/{self.queued}", "say")):
            fields = {"do": verb, "project": "far", "text": "Fix", "need": 0, "key": time.time()}
            form = urlencode(fields)
            self.fetch(("route", f"The page's {verb}"), "POST", path, form, **self.browser)

    async def duties(self):
        state = self.world.state
        async with opened(str(state / "crux.db"), identity.folder_id(state)) as office:
            office.now = time.time()
            for _ in range(20):
                office.now += 5  # past the reconciler's head start, in time
                for name, duty in reversed(DUTIES.items()):
                    with office.db.listening() as listener, self.timing("duty", name):
                        await duty(office.hub, 1, listener)
            del self.times["duty", "reconciler"][:-5]

    def step(self, door, op, line):
        """Through the given door if the step has it, and else through its route."""
        if door == "command" and line:
            name = next(name for name in COMMANDS if f"{line} ".startswith(f"{name} "))
            flags = ["--json"] * (name != "daemon")
            with self.timing(door, name):
                status = None if name in ("doctor", "leads") else 0
                done = self.world.crux(*line.split(), *flags, status=status)
            return op and name != "tail" and json.loads(done.stdout)
        if door == "MCP tool" and op and op.tool:
            fields = op.model_dump(mode="json", exclude_unset=True)
            with self.timing(door, op.tool):
                result = self.rpc("tools/call", name=op.tool, arguments=fields)
            assert not result["isError"], (op, result)
            return json.loads(result["content"][0]["text"])
        return op and self.route(op)


def commands(group, prefix=""):
    """Each after those under it."""
    for name in set(group.list_commands(None)) - UNTIMED:
        command = group.get_command(None, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{prefix}{name} ")
        if getattr(command, "invoke_without_command", True):
            yield prefix + name


COMMANDS = list(commands(cruxd))


def take_tour(stores, door, name):
    tours, replies = {store: tour.steps(name) for store in stores}, {}
    for store in stores:
        history.add_gone_host(store.world.state / "crux.db")
    for store in cycle(stores):
        try:
            step = tours[store].send(replies.get(store))
        except StopIteration:
            return
        replies[store] = store.step(door, *step)


def seeded(scratch, number, threads, idle, waiting):
    world, closed = World(scratch / str(number)), scratch / f"{threads}.db"
    if not closed.exists():
        history.fill(closed, threads)
    world.state.mkdir(0o700, parents=True)
    history.leave_open(shutil.copy(closed, world.state / "crux.db"), idle, waiting)
    return world


def add_hosted_project(stack, world):
    """A project whose forge is the stand-in for GitHub, and has one issue."""
    repo = make_repo(world.home / "hosted")
    hub = stack.enter_context(github.serving(repo, world.home))
    hub.add_issue("mate", "Fix", "Fix it.")
    world.env["FORGE_TOKEN"] = github.TOKEN
    forge = {"forge": "github", "forge_url": hub.url, "forge_token": "FORGE_TOKEN"}
    world.configure(projects={"hosted": {"repo": repo, **forge}})


def check_nothing_is_left_out(door, timed):
    wanted = {
        "route": {str(op.route) for op in operations()},
        "MCP tool": {op.tool for op in operations() if op.tool},
        "command": set(COMMANDS),
    }
    missing = {name for name in wanted[door] if (door, name) not in timed}
    for view in _VIEWS:
        if not any(re.fullmatch(re.sub(r"\{[^/]*", "[^/]+", view), path) for path in PAGES):
            missing.add(view)
    assert not missing, f"These have no timing; add them to the tour or PAGES: {sorted(missing)}"


def measure(scratch):
    """For each kind and name of thing that was timed, its best milliseconds in each store."""
    with ExitStack() as stack:
        worlds = [seeded(scratch, n, *size) for n, size in enumerate(STORES.values())]
        for world in worlds:
            add_hosted_project(stack, world)
        stores = [Store(stack.enter_context(closing(world))) for world in worlds]
        for store in stores:
            store.sign_in()
        for store in stores * 10:
            store.read()
        for store in stores * 5:
            store.submit_forms()
        for store in stores:
            anyio.run(store.duties)
        for number, door in enumerate(["route"] * 3 + ["MCP tool"] * 2 + ["command"] * 2):
            take_tour(stores, door, f"tour-{number}")
            check_nothing_is_left_out(door, stores[0].times)
    return {key: [min(store.times[key]) for store in stores] for key in stores[0].times}


def summary(timings):
    kinds = defaultdict(list)
    for (kind, name), best in timings.items():
        kinds[kind].append([name, *best, max(best[1:3]) / best[0]])
    rows = kinds.pop("read") + [[f"Page `{name}`", *rest] for name, *rest in kinds.pop("page")]
    rows += [["The coordinator's tick", *row[1:]] for row in kinds["duty"] if "coordinator" in row]
    for kind, found in kinds.items():
        name, *rest = max(found, key=lambda row: row[-1])
        rows.append([f"Worst {kind} of {len(found)}: `{name}`", *rest])
    return ["Milliseconds", *STORES, "Worse 100,000 ÷ 1,000"], rows
