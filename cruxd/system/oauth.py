"""A program that renews an OAuth login in a JSON file. Its arguments are the file and a `Grant`."""

import json
import sys
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import TypedDict

from cruxd.system import files


class Grant(TypedDict):
    url: str
    client_id: str
    section: str  # the key of the file under which the tokens are
    # The section's name for `refresh_token`, and for whichever it keeps of `access_token`,
    # `id_token` and `expires_at`, which is in milliseconds.
    names: dict[str, str]
    renewed_at: str | None  # the key of the file that has the time of the last renewal


def renew(path: Path, grant: Grant) -> None:
    from urllib.parse import urlencode
    from urllib.request import Request, urlopen

    section, names = grant["section"], grant["names"]
    spent = json.loads(path.read_bytes())[section][names["refresh_token"]]
    form = {"grant_type": "refresh_token", "refresh_token": spent, "client_id": grant["client_id"]}
    request = Request(grant["url"], urlencode(form).encode(), {"User-Agent": "cruxd"})
    with urlopen(request, timeout=30) as response:
        answer = json.load(response)
    answer["expires_at"] = int((time.time() + answer.get("expires_in", 3600)) * 1000)

    whole = json.loads(path.read_bytes())
    if whole[section][names["refresh_token"]] == spent:  # The user may have logged in anew.
        whole[section] |= {key: answer[name] for name, key in names.items() if answer.get(name)}
        if key := grant["renewed_at"]:
            whole[key] = datetime.now(UTC).isoformat()
        files.publish(path, json.dumps(whole, indent=2).encode())


if __name__ == "__main__":
    renew(Path(sys.argv[1]).resolve(), json.loads(sys.argv[2]))
