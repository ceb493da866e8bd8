"""GitHub, and GitHub Enterprise."""

from contextlib import suppress
from typing import Any, ClassVar
from urllib.parse import quote

from yarl import URL

from cruxd.host.forges.client import Rejected
from cruxd.host.forges.interface import (
    LOG_BYTES,
    Comment,
    Forge,
    Issue,
    IssueEvent,
    Job,
    login,
    moment,
)
from cruxd.protocol.forges.errands import Pull

# A worker can do nothing about a job that was cancelled, or that waits for someone's approval.
_FAILED = ("failure", "timed_out", "startup_failure")
_PASSED = ("success", "neutral", "skipped")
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

    async def jobs(self, commit: str) -> list[Job]:
        path = f"{self.path}/commits/{commit}"
        statuses = await self.client.every(f"{path}/status", "statuses", **self.whole_page)
        runs = await self.client.every(f"{path}/check-runs", "check_runs", **self.whole_page)
        return [self._status(row, row["state"]) for row in statuses] + [*map(_check_run, runs)]

    async def log(self, job: Job) -> str:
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


def _check_run(row: Any) -> Job:
    conclusion, output = row["conclusion"], row["output"]
    by_actions = (row["app"] or {}).get("slug") == "github-actions"
    return Job(
        row["name"],
        "failed" if conclusion in _FAILED else "passed" if conclusion in _PASSED else "pending",
        "\n\n".join(filter(None, (output["title"], output["summary"], output["text"]))),
        row["html_url"],
        str(row["id"]) if by_actions else None,  # A job of Actions has the id of its check run.
    )
