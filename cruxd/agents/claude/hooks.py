"""Passes messages to a running claude, and tells from its transcript which reached the model.

claude runs a PostToolBatch hook after each round of tool calls, whether they worked or failed, and
puts what the hook prints into its next request. Rounds follow one another, so two runs of the hook
never race for a message, as those of a PostToolUse hook would for parallel calls.
"""

import json
import re
import shlex

from cruxd.agents.claude import progress

# claude shows the model only the start of a hook's text if that is over 10,000 characters. So the
# hook passes as many files as fit, and leaves the rest for the next round. Its input names an
# `agent_id` before the event if the calls were a subagent's, which must not take the messages.
_SCRIPT = r"""cd {inbox} 2>/dev/null || exec cat >/dev/null
said= names=
for name in [0-9]*; do
    [ -f "$name" ] && [ ! -e "taken/$name" ] && read -r text <"$name" || continue
    [ -z "$said" ] || [ $((${{#said}} + ${{#text}})) -lt 9900 ] || break
    said="$said$text\\n\\n" names="$names $name"
done
if [ -n "$said" ]; then
    input=$(head -c 16384)
    case ${{input%%\"hook_event_name\"*}} in *\"agent_id\"*) exec cat >/dev/null; esac
    printf '{{"hookSpecificOutput":{{"hookEventName":"PostToolBatch","additionalContext":"%s"}}}}' \
        "$said" && for name in $names; do true >"taken/$name"; done
fi
exec cat >/dev/null"""
_COMMAND = re.compile(r"\s*/[\w:.-]+(\s|$)")


def events(inbox: str) -> dict[str, object]:
    hook = {"type": "command", "command": _SCRIPT.format(inbox=shlex.quote(inbox))}
    return {"PostToolBatch": [{"hooks": [hook]}]}


class Listener:
    """Follows a transcript. Text has reached the model once a reply of the model follows it."""

    def __init__(self, since: float) -> None:
        self.replied = self.finished = False
        self._since = since
        self._passed: list[str] = []

    def feed(self, line: bytes) -> list[str]:
        if b'"hook_additional_context"' not in line and b'"assistant"' not in line:
            return []
        match progress.event_of(line):
            case {"isSidechain": True} | {"message": {"model": "<synthetic>"}}:
                pass  # These are a subagent's words, and an error that claude wrote itself.
            case {"attachment": {"type": "hook_additional_context", "content": list(texts)}}:
                self._passed += (text for text in texts if isinstance(text, str))
            case {"type": "assistant", "message": dict(message)}:
                heard, self._passed = self._passed, []
                if not progress.predates(line, self._since):
                    self.replied, self.finished = True, message.get("stop_reason") == "end_turn"
                    return heard
        return []


class BatchHook:
    part_size = 4500  # claude counts in UTF-16, where one character may be two.

    def encode(self, text: str) -> bytes:
        """The inside of a JSON string, on one line, so that the shell has nothing to escape."""
        return json.dumps(text, ensure_ascii=False)[1:-1].encode() + b"\n"

    def listener(self, since: float) -> Listener:
        return Listener(since)

    def expands(self, task: str) -> bool:
        return bool(_COMMAND.match(task))
