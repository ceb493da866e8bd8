"""What cruxd adds to Gemini, so that its stream tells the whole story and git runs its hooks."""

from cruxd.agents.streams import settings_files as files

# Gemini prints neither that it tries a request again, nor why an answer ended. Its hooks see both,
# and it waits for each, so the lines that they add to its stdout are in their true places.
_TELLING = {
    "BeforeModel": """echo '{"type":"model_request"}'""",
    "AfterModel": """grep -o '"finishReason":"[A-Z_]*"' | sed 's/.*/{"type":"model_finish",&}/'""",
}
_STDOUT = "/proc/$PPID/fd/1"  # In a takeover this is a terminal, which gets nothing.

# Gemini gives each command an empty `core.hooksPath`, and hides git's system settings, which in the
# sandbox say who the user is. It runs commands in bash, which reads this first and undoes both.
BASH_ENV = """\
for _crux_key in "${!GIT_CONFIG_KEY_@}"; do
  _crux_value=${_crux_key/KEY/VALUE}
  [[ ${!_crux_key}=${!_crux_value-} == core.hooksPath= ]] || continue
  export "$_crux_key=crux.unused"
  unset GIT_CONFIG_SYSTEM GIT_CONFIG_NOSYSTEM
  while IFS= read -rd '' _crux_value; do
    [[ $_crux_value != GIT_CONFIG_?(NO)SYSTEM=* ]] || export "$_crux_value"
  done < /proc/$PPID/environ
done
unset _crux_key _crux_value
[[ -z ${CRUX_BASH_ENV-} ]] || . "$CRUX_BASH_ENV"
"""


def added_to(settings: files.Table) -> files.Table:
    """The user's settings, with our hooks after their own."""
    hooks = dict(files.table(settings, "hooks"))
    for event, tell in _TELLING.items():
        # What a hook prints, or its failure, would be taken for a decision about the request.
        command = f"exec 2>/dev/null; [ -f {_STDOUT} ] && {tell} >> {_STDOUT}; true"
        own = found if isinstance(found := hooks.get(event), list) else []
        hooks[event] = [*own, {"hooks": [{"type": "command", "name": "crux", "command": command}]}]
    return settings | {"hooks": hooks}
