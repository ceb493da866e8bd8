"""The agent CLIs that cruxd can run, by name. To add one, implement `Agent` and list it here."""

from collections.abc import Mapping

from cruxd.agents.claude.agent import Claude
from cruxd.agents.codex.agent import Codex
from cruxd.agents.copilot.agent import Copilot
from cruxd.agents.gemini.agent import Gemini
from cruxd.agents.interface import Agent
from cruxd.agents.opencode.agent import OpenCode
from cruxd.agents.text import Text
from cruxd.system.errors import Refusal

DEFAULT: Agent = Claude()
_OTHERS: list[Agent] = [Codex(), OpenCode(), Gemini(), Copilot()]
AGENTS: Mapping[str, Agent] = {agent.name: agent for agent in (DEFAULT, *_OTHERS)}


def named(name: str, protocol: str | None = None) -> Agent:
    if protocol == Text.protocol:
        return Text(name)
    if name not in AGENTS:
        raise Refusal(f"This cruxd cannot run the agent CLI {name!r}.\nUpgrade cruxd.")
    return AGENTS[name]
