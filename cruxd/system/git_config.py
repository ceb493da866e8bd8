"""Reads and writes git's configuration in the forms that git itself uses."""

import os
from collections.abc import Iterable, Mapping

Settings = list[tuple[str, str]]  # in git's order, so the last value of a key wins


def parse(listing: str | None) -> Settings:
    """What `git config -z` printed, if anything. A key that has no value means "true"."""
    entries = (entry.partition("\n") for entry in (listing or "").split("\0")[:-1])
    return [(key, value if has_value else "true") for key, has_value, value in entries]


def as_variable(settings: Mapping[str, str]) -> str:
    """The settings as GIT_CONFIG_PARAMETERS holds them, where they override every file."""
    escaped = (f"{key}={value}".replace("'", "'\\''") for key, value in settings.items())
    return " ".join(f"'{setting}'" for setting in escaped)


def as_file(settings: Iterable[tuple[str, str]]) -> bytes:
    lines = []
    for key, value in settings:
        group, _, name = key.rpartition(".")
        section, dot, subsection = group.partition(".")
        heading = f"{section} {_quoted(subsection)}" if dot else section
        lines.append(f"[{heading}]\n\t{name} = {_quoted(value)}\n")
    return os.fsencode("".join(lines))


def _quoted(text: str) -> str:
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n") + '"'
