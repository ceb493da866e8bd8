"""Fills in the exec backend's shell templates, so that a value arrives intact or is refused.

How a value must be quoted depends on how many shells will read it, which only its place can tell:

    -c {repo}    -c "{repo}"      one argument, for one shell
    'cd {repo} && {command}'      quotes around {command} hold a script, for one shell more
    'cd {repo}'   $(ls {repo})    unknown, so only a value that needs no quoting may go there
"""

import re
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

from cruxd.system.errors import Refusal

PLACEHOLDERS = ("slug", "name", "repo", "brief_path", "command")

Values = Mapping[str, str | Sequence[str]]  # `command` is a list of words

_PLACEHOLDER = re.compile(r"(?<![$#])\{(\w[\w.!:-]*)\}")  # ${HOME} and tmux's #{pid} are none
_PLAIN = re.compile(r"[\w@%+=:,./-]+")
_SIMPLE_EXPANSION = r"\$\{\w+\}|\$\([\w ./%+-]*\)"
_TOKEN = re.compile(
    rf"""
      {_PLACEHOLDER.pattern}
    | {_SIMPLE_EXPANSION} | \\[^{{]
    | (?P<quoted> '[^']*' | "(?: {_SIMPLE_EXPANSION} | \\. | (?!\$[({{])[^"`\\] )*" )
    | (?P<murky> (?: ["'`\\] | \$[({{'] | << | (?<![^\s;&|()])\# | \b(?:eval|ssh)\s ) .* )
    """,
    re.VERBOSE | re.DOTALL,
)
# tmux expands #(…) in a folder, ends a command at a final ;, and rewrites . in a session's name.
_TMUX_REWRITES = {"slug": r"\.", "name": r"\.", "repo": "#|;$", "brief_path": "#"}
_ESCAPES: dict[str, Callable[[str], str]] = {
    "'": lambda text: text.replace("'", "'\\''"),
    '"': lambda text: re.sub(r'[\\"$`]', r"\\\g<0>", text),
}


def check(setting: str, template: str) -> list[str]:
    """The placeholders in a template, which must all be known."""
    used = _PLACEHOLDER.findall(template)
    if unknown := [name for name in used if name not in PLACEHOLDERS]:
        valid = ", ".join(f"{{{name}}}" for name in PLACEHOLDERS)
        raise Refusal(f"{setting} has the unknown placeholder {{{unknown[0]}}}. Use: {valid}.")
    return used


def fill(setting: str, template: str, values: Values) -> str:
    for name in check(setting, template):
        value = given if isinstance(given := values[name], str) else " ".join(given)
        if not value.isprintable():
            raise Refusal(f"{setting}: {{{name}}} holds a control character. Rename {value!r}.")
        rewrites = _TMUX_REWRITES.get(name) if re.search(r"\btmux\s", template) else None
        if rewrites and (found := re.search(rewrites, value)):
            raise Refusal(
                f"{setting}: tmux would not keep the {found[0]!r} in {{{name}}}, {value}. "
                "Rename it, or use the native backend."
            )
    return _Shell(setting, values).script(template)


@dataclass(frozen=True)
class _Shell:
    """One of the shells that will read the command."""

    setting: str
    values: Values
    within: str = ""  # the quotes that its script passes through, innermost first

    def script(self, text: str) -> str:
        return _TOKEN.sub(self._token, text)

    def _token(self, token: re.Match[str]) -> str:
        if token[1]:
            return self._argument(token[1])
        if not token["quoted"]:
            return self._only_plain(token[0])
        quote, inside = token[0][0], token[0][1:-1]
        # Double quotes eat backslashes, so the next shell would not see the text that we do.
        if "{command}" in inside and not (quote == '"' and "\\" in inside):
            return quote + replace(self, within=quote + self.within).script(inside) + quote
        if alone := _PLACEHOLDER.fullmatch(inside):
            return self._argument(alone[1])
        return self._only_plain(token[0])

    def _argument(self, name: str) -> str:
        value = self.values[name]
        text = shlex.quote(value) if isinstance(value, str) else shlex.join(value)
        if self.within and "\\" in text:  # the inner shell may be fish, which reads it otherwise
            raise Refusal(f"{self.setting}: {{{name}}} holds a backslash. Rename {text}.")
        for quote in self.within:
            text = _ESCAPES[quote](text)
        return text

    def _only_plain(self, text: str) -> str:
        def plain(placeholder: re.Match[str]) -> str:
            value = self.values[placeholder[1]]
            if isinstance(value, str) and _PLAIN.fullmatch(value):
                return value
            raise Refusal(
                f"{self.setting}: {placeholder[0]} needs quoting, and where it stands cruxd cannot "
                "tell how many shells will read it. Make it an argument of its own, outside any "
                "$(…), eval or ssh, or move that part into a script."
            )

        return _PLACEHOLDER.sub(plain, text)
