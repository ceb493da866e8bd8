"""Tells from a file's path whether it is a test, part of CI, or made by a program."""

import re
from typing import Literal

_CI = re.compile(
    r"(^|/)("
    r"\.(github|gitea|forgejo)/(workflows|actions)/|\.(circleci|buildkite|woodpecker|gitlab|ci)/"
    r"|(\.gitlab-ci|\.travis|\.drone|\.cirrus|\.woodpecker|\.?appveyor|azure-pipelines"
    r"|bitbucket-pipelines|cloudbuild)\.ya?ml$|Jenkinsfile[^/]*$)"
)
_TEST = re.compile(
    r"(^|/)((tests?|specs?|__tests__|__snapshots__|testdata|e2e)/"
    r"|(tests?|conftest|noxfile)\.\w+$|test[_-][^/]*$|[^/]*[._-](test|spec)s?\.\w+$"
    r"|[^/]*[a-z]Tests?\.\w+$|(pytest|tox)\.ini$|(jest|vitest|playwright|cypress)\.config\.\w+$)"
)
_GENERATED = re.compile(
    r"(^|/)([^/]*\.lock|[^/]*-lock\.(json|yaml)|go\.sum|[^/]*\.min\.(js|css)|[^/]*\.(js|css)\.map"
    r"|[^/]*_pb2\.py|[^/]*\.pb\.go)$"
)
# A test command that starts with one of these programs is defined by the file beside it.
_RECIPES = {
    **dict.fromkeys(("npm", "pnpm", "yarn", "bun"), "package.json"),
    "make": "Makefile",
    "just": "justfile",
    "rake": "Rakefile",
}


def guarded(path: str, test: str | None = None) -> Literal["test", "ci"] | None:
    """Whether editing the file changes what "passed" means. `test` is the project's command."""
    if _CI.search(path):
        return "ci"
    words = {word.removeprefix("./") for word in re.findall(r"[\w./-]+", test or "")}
    named = words | {_RECIPES[word] for word in words & _RECIPES.keys()}
    if _TEST.search(path) or any(f"/{path}".endswith(f"/{name}") for name in named):
        return "test"
    return None


def generated(path: str) -> bool:
    return bool(_GENERATED.search(path))
