"""GitHub, and GitHub Enterprise."""

from contextlib import suppress
from typing import Any, ClassVar, Literal
from urllib.parse import quote

from yarl import URL

from cruxd.host.forges.client import Rejected
from cruxd.host.forges.interface import (
    LOG_BYTES,
    CiJob,
    Comment,
    Forge,
    Issue,
    IssueEvent,
    login,
    moment,
)
from cruxd.protocol.forges.errands import Pull

# A job that was cancelled or awaits approval stays pending, as a worker can do nothing about it.
_STATES: dict[str, Literal["passed", "failed"]] = {
    **dict.fromkeys(("failure", "timed_out", "startup_failure"), "failed"),
    **dict.fromkeys(("success", "neutral", "skipped"), "passed"),
}
_LAST_EDIT = """query($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) { issue(number: $number) { lastEditedAt } }
}"""


class GitHub(Forge):
    whole_page: ClassVar[dict[str, Any]] = {"per_page": 100}
    write_spacing = 1  # as GitHub asks, to stay clear of its secondary rate limit

    @staticmethod
    def api_of(site: URL) -> URL:
        host = site.host or ""
        if host == "github.com" or host.endswith(".ghe.com"):
            return URL.build(scheme="https", host=f"api.{host}")
        return site / "api/v3"

    async def tip(self, branch: str) -> str:
        found = await self.client.get(f"{self.path}/git/ref/heads/{quote(branch)}")
        return str(found["object"]["sha"])

    async def open_pull(self, branch: str, base: str, title: str, body: str, draft: bool) -> Pull:
        fields = {"head": branch, "base": base, "title": title, "body": body, "draft": draft}
        return self._described(await self.client.write("POST", f"{self.path}/pulls", **fields)).pull

    async def reviews(self, number: int) -> list[Comment]:
        path = f"{self.path}/pulls/{number}"
        reviews = await self.client.every(f"{path}/reviews", **self.whole_page)
        withheld = {row["id"] for row in reviews if row["state"] in ("PENDING", "DISMISSED")}
        asking = ("COMMENTED", "CHANGES_REQUESTED")
        return [self._comment("review", row) for row in reviews if row["state"] in asking] + [
            self._comment("line", row, row.get("line") or row.get("original_line"))
            for row in await self.client.every(f"{path}/comments", **self.whole_page)
            if row["pull_request_review_id"] not in withheld
        ]

    async def jobs(self, commit: str) -> list[CiJob]:
        path = f"{self.path}/commits/{commit}"
        statuses = await self.client.every(f"{path}/status", "statuses", **self.whole_page)
        jobs = [self._status(row, row["state"]) for row in statuses]
        try:
            runs = await self.client.every(f"{path}/check-runs", "check_runs", **self.whole_page)
        except Rejected as rejected:
            if rejected.http_status != 403:
                raise
            return jobs + await self._jobs_of_actions(commit)
        return [*jobs, *map(_check_run, runs)]

    async def _jobs_of_actions(self, commit: str) -> list[CiJob]:
        """A fine-grained token may be able to read Actions, and not check runs."""
        path, page, jobs = f"{self.path}/actions/runs", self.whole_page, []
        for run in await self.client.every(path, "workflow_runs", head_sha=commit, **page):
            for row in await self.client.every(f"{path}/{run['id']}/jobs", "jobs", **page):
                jobs.append(_job(row, "", str(row["id"])))
        return jobs

    async def log(self, job: CiJob) -> str:
        return await self.client.tail(f"{self.path}/actions/jobs/{job.log}/logs", LOG_BYTES)

    async def events(self, issue: int) -> list[IssueEvent]:
        events = []
        for row in await self.client.every(f"{self.path}/issues/{issue}/events", **self.whole_page):
            actor, at = login(row["actor"]), moment(row["created_at"])
            if row["event"] == "labeled":
                events.append(IssueEvent("labelled", actor, row["label"]["name"], at))
            elif row["event"] == "renamed":
                events.append(IssueEvent("renamed", actor, row["rename"]["from"], at))
        return events

    async def edited_since(self, issue: Issue, at: float) -> bool:
        """Only the GraphQL API tells an edit from a comment. Without its word, assume an edit."""
        if not await super().edited_since(issue, at):
            return False
        api, address = self.api_of(self.address.site), self.address
        url = (api.parent if api.name == "v3" else api) / "graphql"
        names = {"owner": address.owner, "name": address.name, "number": issue.number}
        with suppress(Rejected, LookupError, TypeError):
            reply = await self.client.send("POST", url, {"query": _LAST_EDIT, "variables": names})
            edited = reply["data"]["repository"]["issue"]["lastEditedAt"]
            return edited is not None and moment(edited) >= at
        return True


def _check_run(row: Any) -> CiJob:
    """A job of Actions has the id of its check run."""
    said = "\n\n".join(filter(None, (row["output"][part] for part in ("title", "summary", "text"))))
    by_actions = (row["app"] or {}).get("slug") == "github-actions"
    return _job(row, said, str(row["id"]) if by_actions else None)


def _job(row: Any, summary: str, log: str | None) -> CiJob:
    return CiJob(
        row["name"], _STATES.get(row["conclusion"], "pending"), summary, row["html_url"], log
    )
