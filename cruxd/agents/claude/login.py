"""Reads from `claude auth status` whether a worker would be logged in, and who would pay."""

import json
from collections.abc import Mapping
from pathlib import Path
from urllib.parse import urlsplit

from cruxd.agents.interface import Finding
from cruxd.agents.streams.settings_files import home

COMMAND = "claude auth login"


def folder(env: Mapping[str, str]) -> Path:
    """Where claude keeps its login, its settings and its conversations."""
    return Path(env.get("CLAUDE_CONFIG_DIR") or home(env) / ".claude")


def may_be_subscribed(env: Mapping[str, str]) -> bool:
    """Whether a subscription's token is at hand, in the environment or in claude's folder."""
    return "CLAUDE_CODE_OAUTH_TOKEN" in env or (folder(env) / ".credentials.json").exists()


def check(said: str, env: Mapping[str, str]) -> Finding:
    try:
        status = json.loads(said)
    except ValueError:
        status = None
    match status:
        case {"loggedIn": False}:
            fix = f"Run `{COMMAND}`, or name ANTHROPIC_API_KEY in worker.pass_env."
            return Finding("fail", "a worker would not be logged in", fix)
        case {"apiProvider": str(provider)} if provider != "firstParty":
            return Finding("ok", f"bills {provider}")
        case {"loggedIn": True} if gateway := env.get("ANTHROPIC_BASE_URL"):
            payer = _payer(status, env).detail
            return Finding("ok", f"{payer}, through the gateway at {urlsplit(gateway).hostname}")
    return _payer(status, env)


def _payer(status: object, env: Mapping[str, str]) -> Finding:
    match status:
        case {"apiKeySource": str(source)}:
            return Finding("ok", f"bills the API, with the key from {source}")
        case {"authMethod": "claude.ai", "subscriptionType": str(plan)}:
            return Finding("ok", f"bills your subscription ({plan})")
        # claude reports both of these tokens as `oauth_token`, so the environment must tell which.
        case {"authMethod": "oauth_token"} if "ANTHROPIC_AUTH_TOKEN" in env:
            return Finding("ok", "bills whoever issued ANTHROPIC_AUTH_TOKEN")
        case {"authMethod": "oauth_token"} if "CLAUDE_CODE_OAUTH_TOKEN" in env:
            return Finding("ok", "bills the subscription behind CLAUDE_CODE_OAUTH_TOKEN")
    fix = "Run it yourself, to see who pays."
    return Finding("warn", "`claude auth status` did not say who pays", fix)
