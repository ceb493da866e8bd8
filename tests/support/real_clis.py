"""The real Codex, OpenCode, Gemini and Copilot, pinned from npm and aimed at the scripted API.

Run them only in the sandbox. It lets them reach the mock and nothing else, so none can phone home.
"""

import json

from tests.support import npm

PINNED = {
    "codex": ("@openai/codex", "0.177.4"),
    "opencode": ("opencode-ai", "1.19.5"),
    "gemini": ("@google/gemini-cli", "0.72.0"),
    "copilot": ("@github/copilot", "1.0.102"),
}
MODELS = {
    "codex": "gpt-5.2",
    "opencode": "mock/gpt-4.1",
    "gemini": "gemini-2.5-pro",
    "copilot": "gpt-4.1",
}


def shell(cli, command):
    """The step with which the model runs a command."""
    calls = {
        "codex": ("exec_command", {"cmd": command, "yield_time_ms": 30_000}),
        "opencode": ("bash", {"command": command}),
        "gemini": ("run_shell_command", {"command": command}),
        "copilot": ("bash", {"command": command, "description": "Run it"}),
    }
    return {"tool": calls[cli]}


def use(world, cli, mock):
    """Adds the CLI to the world's configuration, with a dummy key."""
    url, home = f"http://127.0.0.1:{mock.server_port}", world.home
    if cli == "codex":
        env = {"MOCK_KEY": "dummy"}
        (home / ".codex").mkdir()
        (home / ".codex/config.toml").write_text(
            'model_provider = "mock"\ncheck_for_update_on_startup = false\n'
            f'[analytics]\nenabled = false\n[model_providers.mock]\nbase_url = "{url}/v1"\n'
            'name = "mock"\nenv_key = "MOCK_KEY"\nstream_max_retries = 0\n'
        )
    elif cli == "opencode":
        provider = {"npm": "@ai-sdk/openai-compatible", "models": {"gpt-4.1": {}}}
        provider["options"] = {"baseURL": f"{url}/v1", "apiKey": "dummy"}
        env = {"OPENCODE_CONFIG_CONTENT": json.dumps({"provider": {"mock": provider}})}
        env["OPENCODE_DISABLE_MODELS_FETCH"] = "1"
    elif cli == "gemini":
        env = {"GEMINI_API_KEY": "dummy", "GOOGLE_GEMINI_BASE_URL": url}
        settings = {"security": {"auth": {"selectedType": "gemini-api-key"}}}
        settings["privacy"] = {"usageStatisticsEnabled": False}
        (home / ".gemini").mkdir()
        (home / ".gemini/settings.json").write_text(json.dumps(settings))
    else:
        env = {"COPILOT_PROVIDER_BASE_URL": f"{url}/v1", "COPILOT_PROVIDER_API_KEY": "dummy"}
        env["COPILOT_OFFLINE"] = "true"
    table = {"command": [npm.installed(cli, *PINNED[cli])], "model": MODELS[cli], "env": env}
    world.configure(worker={"sandbox": True}, clis={cli: table})
