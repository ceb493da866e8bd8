"""A stand-in for GitHub Enterprise on loopback, held to GitHub's published OpenAPI description.

Every request is checked against that description, and so is every reply. A breach is recorded, and
`serving` fails on it. The repository itself is a bare one on disk, which git reaches by its path.
"""

import hashlib
import json
import re
import shutil
import subprocess
import tarfile
import threading
import time
import traceback
from contextlib import contextmanager, suppress
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import jsonschema
import pytest

from cruxd.system.files import locked
from tests.support.repos import git

VERSION = "24.0.0"
TOKEN = "ghp_a0token0that0only0this0fake0takes"
_CACHE = Path(__file__).parents[2] / ".cache" / f"openapi-{VERSION}"
_REPO = "/repos/{owner}/{repo}"
_SPANS_FOLDERS = "git/ref/{ref}"


@cache
def description():
    """It is fetched from npm on first use, as it is GitHub's and no part of this project."""
    if not shutil.which("npm"):
        pytest.skip("npm is absent, so GitHub's OpenAPI description cannot be fetched")
    _CACHE.mkdir(parents=True, exist_ok=True)
    with locked(_CACHE / "fetch.lock", patience=170):
        if not (file := _CACHE / "api.json").exists():
            fetch = ["npm", "pack", "--silent", f"@octokit/openapi@{VERSION}"]
            name = subprocess.check_output(fetch, cwd=_CACHE, text=True).strip()
            with tarfile.open(_CACHE / name) as archive:
                text = archive.extractfile("package/generated/api.github.com.json").read()
            (_CACHE / name).write_bytes(text)
            (_CACHE / name).rename(file)
    return json.loads(file.read_bytes(), object_hook=_with_null)


def _with_null(node):
    """OpenAPI 3.0 writes `nullable` where JSON Schema has a type for null."""
    return {"anyOf": [{"type": "null"}, node]} if node.pop("nullable", None) is True else node


def _resolved(node):
    while "$ref" in node:
        path, node = node["$ref"].split("/")[1:], description()
        for name in path:
            node = node[name]
    return node


def _check(value, schema):
    jsonschema.Draft4Validator(description()).evolve(schema=schema).validate(value)


def _filled(value, schema):
    """Adds the required fields that `value` lacks. A field that the schema lacks is an error."""
    schema = _resolved(schema)
    if choices := schema.get("anyOf") or schema.get("oneOf"):
        nullable = choices[0] == {"type": "null"}
        if nullable and value in (None, ...):
            return None
        for choice in choices[nullable:-1]:
            with suppress(KeyError):
                return _filled(value, choice)
        return _filled(value, choices[-1])
    if schema.get("type") == "array":
        return [_filled(each, schema["items"]) for each in ([] if value is ... else value)]
    if fields := schema.get("properties"):
        given = dict.fromkeys(schema.get("required", ()), ...) | ({} if value is ... else value)
        return {name: _filled(each, fields[name]) for name, each in given.items()}
    blank = {"string": "", "integer": 0, "number": 0, "boolean": False, "object": {}}
    return schema.get("enum", [blank.get(schema.get("type"))])[0] if value is ... else value


class GitHub(ThreadingHTTPServer):
    """`owner` and `mate` may write to acme/web. Tests change the lists of rows as they please."""

    daemon_threads = True

    def __init__(self, bare):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.bare, self.token = f"http://127.0.0.1:{self.server_port}", bare, TOKEN
        self.pulls, self.issues, self.events, self.edited = {}, {}, {}, {}
        self.comments, self.reviews, self.line_comments = {}, {}, {}
        self.statuses, self.check_runs, self.log_url = {}, {}, None
        self.page_size, self.link_to, self.interruptions = 100, self.url, []
        self.requests, self.breaches, self.checked = [], [], {}
        self.clock, self.lock = 1_700_000_000, threading.Lock()

    @property
    def charged(self):
        """GitHub does not count a reply of "not modified" against the hourly allowance."""
        return sum(status != 304 for _, _, status in self.requests)

    @property
    def writes(self):
        return [path for method, path, _ in self.requests if method != "GET" and "repos" in path]

    def tick(self):
        self.clock += 1
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(self.clock))

    def say(self, number, who, body, among=None, **fields):
        self.pulls[number]["updated_at"] = self.tick()
        row = {"id": self.clock, "user": {"login": who}, "body": body, **fields}
        row["html_url"] = f"{self.url}/acme/web/pull/{number}#{self.clock}"
        (self.comments if among is None else among).setdefault(number, []).append(row)
        return row

    def add_issue(self, who, title, body):
        number = len(self.pulls) + len(self.issues) + 1
        self.issues[number] = {
            "number": number,
            "title": title,
            "body": body,
            "state": "open",
            "labels": [],
            "user": {"login": who},
            "updated_at": self.tick(),
            "html_url": f"{self.url}/acme/web/issues/{number}",
        }
        return number

    def act(self, number, who, event, **fields):
        at = self.issues[number]["updated_at"] = self.tick()
        row = {"event": event, "actor": {"login": who}, "created_at": at, **fields}
        self.events.setdefault(number, []).append(row)

    def label(self, number, who, name="crux"):
        self.issues[number]["labels"] = [{"name": name}]
        self.act(number, who, "labeled", label={"name": name})

    def add_pull(self, head, base, title, body, draft=False):
        if any(p["head"]["ref"] == head and p["state"] == "open" for p in self.pulls.values()):
            return 422, {"message": f"A pull request already exists for acme:{head}."}
        number = len(self.pulls) + len(self.issues) + 1
        self.pulls[number] = {
            "number": number,
            "title": title,
            "body": body,
            "draft": draft,
            "state": "open",
            "merged_at": None,
            "updated_at": self.tick(),
            "html_url": f"{self.url}/acme/web/pull/{number}",
            "head": {"ref": head, "sha": "", "repo": {"id": 1}},
            "base": {"ref": base, "repo": {"id": 1}},
        }
        self._follow_pushes()
        return 201, self.pulls[number]

    def _follow_pushes(self):
        tips = dict(line.split()[::-1] for line in git(self.bare, "show-ref").splitlines())
        for number, pull in self.pulls.items():
            tip = tips.get(f"refs/heads/{pull['head']['ref']}")
            if pull["state"] == "open" and tip != pull["head"]["sha"]:
                pull["head"]["sha"], pull["updated_at"] = tip, self.tick()
                git(self.bare, "update-ref", f"refs/pull/{number}/head", tip)

    def answer(self, route, key, query, body):
        """The status and the data for a route. `key` is the last variable in its path."""
        if route in ("GET pulls", "GET pulls/{pull_number}"):
            self._follow_pushes()
        match route:
            case "GET ":
                rights = {"admin": False, "pull": True, "push": True}
                return 200, {"default_branch": "main", "permissions": rights}
            case "GET collaborators/{username}/permission":
                if key.endswith("[bot]"):
                    return 404, {"message": f"{key} is not a user"}
                return 200, {"permission": {"owner": "admin", "mate": "write"}.get(key, "read")}
            case "GET git/ref/{ref}":
                return 200, {"object": {"sha": git(self.bare, "rev-parse", key)}}
            case "GET pulls":
                return 200, [p for p in self.pulls.values() if p["state"] == query["state"]]
            case "POST pulls":
                return self.add_pull(**body)
            case "GET pulls/{pull_number}":
                return 200, self.pulls[key]
            case "PATCH pulls/{pull_number}":
                self.pulls[key] |= {**body, "updated_at": self.tick()}
                return 200, self.pulls[key]
            case "GET pulls/{pull_number}/reviews":
                return 200, self.reviews.get(key, [])
            case "GET pulls/{pull_number}/comments":
                return 200, self.line_comments.get(key, [])
            case "GET issues/{issue_number}/comments":
                return 200, self.comments.get(key, [])
            case "POST issues/{issue_number}/comments":
                return 201, self.say(key, "owner", body["body"])
            case "GET commits/{ref}/status":
                return 200, {"statuses": self.statuses.get(key, [])}
            case "GET commits/{ref}/check-runs":
                return 200, {"check_runs": self.check_runs.get(key, [])}
            case "GET actions/runs":
                return 200, {"workflow_runs": [{"id": 1}]}
            case "GET actions/runs/{run_id}/jobs":
                return 200, {"jobs": [run for runs in self.check_runs.values() for run in runs]}
            case "GET actions/jobs/{job_id}/logs":
                return 302, None
            case "GET issues":
                label = {"name": query["labels"]}
                return 200, [i for i in self.issues.values() if label in i["labels"]]
            case "GET issues/{issue_number}":
                return (200, self.issues[key]) if key in self.issues else (404, {"message": "No"})
            case "GET issues/{issue_number}/events":
                return 200, self.events.get(key, [])
        raise LookupError(f"GitHub has {route}, but this stand-in does not")


@cache
def _routes():
    """The repository's paths as patterns, those with the fewest variables first."""
    paths = [path for path in description()["paths"] if path.startswith(_REPO)]
    return [
        (re.sub(r"\{(\w+)\}", r"(?P<\1>.+)" if _SPANS_FOLDERS in p else r"(?P<\1>[^/]+)", p), p)
        for p in sorted(paths, key=lambda path: path.count("{"))
        if "-" not in "".join(re.findall(r"\{.*?\}", p))
    ]


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "null")
        with self.server.lock:
            try:
                status, headers, data = self._reply(body)
            except Exception:
                self.server.breaches.append(f"{self.requestline}\n{traceback.format_exc()[-3000:]}")
                status, headers, data = 500, {}, None
            self.server.requests.append((self.command, self.path, status))
        sent = b"" if data is None else json.dumps(data).encode()
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(sent)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(sent)

    do_POST = do_PATCH = do_GET

    def _reply(self, body):
        hub, url = self.server, urlsplit(self.path)
        if self.headers["Authorization"] != f"token {hub.token}":
            return self._error(401, {}, "Bad credentials")
        if hub.interruptions and (interruption := hub.interruptions.pop(0)):
            return self._error(*interruption)
        if url.path == "/api/graphql":  # The description covers only the REST API.
            issue = {"lastEditedAt": hub.edited.get(body["variables"]["number"])}
            return 200, {}, {"data": {"repository": {"issue": issue}}}
        path = url.path.removeprefix("/api/v3")
        found, template = next(
            (m, t) for pattern, t in _routes() if (m := re.fullmatch(pattern, path))
        )
        operation = description()["paths"][template][self.command.lower()]
        query = dict(parse_qsl(url.query))
        given = _checked_request(operation, found.groupdict(), query, body)
        assert (given["owner"], given["repo"]) == ("acme", "web")
        route = f"{self.command} {template.removeprefix(_REPO).lstrip('/')}"
        status, data = hub.answer(route, given[list(found.groupdict())[-1]], query, body)
        declared = _resolved(operation["responses"][str(status)])
        if status == 302:
            return status, {"Location": hub.log_url}, None
        headers, data = self._page(data, query, url.path) if "per_page" in query else ({}, data)
        etag = headers["ETag"] = f'W/"{hashlib.sha256(json.dumps(data).encode()).hexdigest()}"'
        if self.command == "GET" and self.headers["If-None-Match"] == etag:
            return 304, {"ETag": etag}, None
        if (route, etag) not in hub.checked:
            schema = declared["content"]["application/json"]["schema"]
            _check(whole := _filled(data, schema), schema)
            hub.checked[route, etag] = whole
        return status, headers, hub.checked[route, etag]

    def _page(self, data, query, path):
        name = next(iter(data)) if isinstance(data, dict) else None
        rows, number = data[name] if name else data, int(query.get("page", 1))
        size = min(int(query["per_page"]), self.server.page_size)
        page = rows[(number - 1) * size : number * size]
        link = f"{self.server.link_to}{path}?{urlencode(query | {'page': number + 1})}"
        headers = {"Link": f'<{link}>; rel="next"'} if rows[number * size :] else {}
        return headers, {name: page} if name else page

    @staticmethod
    def _error(status, headers, message):
        _check(error := {"message": message}, description()["components"]["schemas"]["basic-error"])
        return status, headers, error


def _checked_request(operation, in_path, query, body):
    declared = {(p["in"], p["name"]): p for p in map(_resolved, operation["parameters"])}
    values = {}
    for place, given in (("path", in_path), ("query", query)):
        for name, text in given.items():
            schema = declared[place, name]["schema"]
            values[name] = int(text) if schema.get("type") == "integer" else unquote(text)
            _check(values[name], schema)
    assert all(name in values for (_, name), p in declared.items() if p.get("required"))
    if "requestBody" in operation:
        schema = _resolved(operation["requestBody"]["content"]["application/json"]["schema"])
        _check(body, schema | {"additionalProperties": False})
    return values


@contextmanager
def serving(repo, folder):
    """Puts a local repo on the stand-in as its `origin`."""
    description()
    git(folder, "clone", "--quiet", "--bare", repo, bare := folder / "acme/web.git")
    git(repo, "remote", "add", "origin", bare)
    git(repo, "fetch", "--quiet", "origin")
    with GitHub(bare) as hub:
        threading.Thread(target=hub.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield hub
        finally:
            hub.shutdown()
        assert not hub.breaches, hub.breaches[0]
