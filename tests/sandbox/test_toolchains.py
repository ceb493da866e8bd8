"""Programs that are installed under HOME run in a sandbox, and bring no secret with them."""

from tests.support import repos

SECRETS = (
    *(".cargo/credentials.toml", ".nvm/.npmrc", ".nvm/versions/node/v20/etc/npmrc", "keys"),
    *(".pyenv/versions/3.12/pip.conf", ".local/share/mise/installs/node/20/etc/npmrc"),
    *(".local/bin/.env", "scripts/.git/config", "scripts/token"),
)
# Each program is run by way of the one before it, as a manager's shim or a user's wrapper does.
CHAIN = {
    "wrappers/agent": 'exec "$(dirname "$0")/second" "$@"',
    "wrappers/second": 'exec "$HOME/opt/agent/third" "$@"  # It could read ~/keys.',
    "opt/agent/third": 'cat "${1#*=}" "$2/part"; exec python',
    ".pyenv/shims/python": "exec ~/.pyenv/libexec/pyenv",
    ".pyenv/libexec/pyenv": "exec ~/.pyenv/versions/3.12/bin/python",
    ".pyenv/versions/3.12/bin/python": "exec node",
    ".nvm/versions/node/v20/bin/node": "exec ~/.nvm/versions/node/v20/lib/npm",
    ".nvm/versions/node/v20/lib/npm": "exec ~/.rustup/toolchains/stable/bin/cargo",
    ".rustup/toolchains/stable/bin/cargo": "exec ~/.local/share/uv/python/cpython-3/bin/python",
    ".local/share/uv/python/cpython-3/bin/python": "exec ~/.local/share/mise/installs/node/20/node",
    ".local/share/mise/installs/node/20/node": "exec last",
    "scripts/last": "cat ~/.config/mise/config.toml; grep -rsl 'hunter[2]' ~; echo searched",
}
ON_PATH = (".pyenv/shims", ".nvm/versions/node/v20/bin", ".cargo/bin", ".local/bin", "scripts")


def test_wrappers_and_managers_run_without_the_secrets_beside_them(boxed):
    home = boxed.home
    repos.write(home, {name: f"#!/bin/sh\n{line}\n" for name, line in CHAIN.items()})
    repos.write(home, dict.fromkeys(SECRETS, "hunter2") | {".cargo/bin/env": ""})
    mise = '[tools]\nnode = "20"\n[env]\nTOKEN = "hunter2"\n'
    repos.write(home, {".config/mise/config.toml": mise, "a.txt": "file ", "b/part": "folder "})
    for name in CHAIN:
        (home / name).chmod(0o755)
    (home / "scripts/token").chmod(0o600)
    boxed.env["PATH"] = ":".join([*(str(home / name) for name in ON_PATH), boxed.env["PATH"]])
    command = ["~/wrappers/agent", f"--prompt={home}/a.txt", home / "b"]
    boxed.configure(clis={"mine": {"protocol": "text", "command": command}})
    outcome = boxed.json("supervise", "--new", "Work.", "--cli", "mine")
    assert outcome["report"] == 'file folder [tools]\nnode = "20"\nsearched'
