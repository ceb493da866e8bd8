"""The sandbox under the installed service. test_confinement.py runs this under a manager."""

import json
import os
from pathlib import Path

from tests.sandbox.test_confinement import PROBE, probed  # noqa: F401
from tests.systemd.under_a_manager import systemctl


def test_ordinary_things_work_and_no_harm_does_across_a_restart(probed):  # noqa: F811
    usual = Path.home() / ".config"  # where the manager looks
    usual.mkdir(exist_ok=True)
    (usual / "crux").symlink_to(probed.config_dir)
    probed.env |= {"XDG_CONFIG_HOME": str(usual), "XDG_RUNTIME_DIR": os.environ["XDG_RUNTIME_DIR"]}
    probed.crux("service", "install")
    item = probed.spawn(
        "until('go'); sh('echo 1 >work && git add work && git commit -qm Work')",
        f"report(subprocess.getoutput({PROBE!r}))",
    )
    row = probed.running(item)
    assert f"/cruxd-run-{row['run']}.scope" in Path(f"/proc/{row['pid']}/cgroup").read_text()
    systemctl("restart", "cruxd")
    (probed.state / "sandbox/homes/web/go").touch()
    found = json.loads(probed.wait(item)["report"])
    assert (found["failed"], found["harms"]) == ([], [])
    assert "The tests passed" in probed.crux("merge", item).stdout
    probed.crux("service", "uninstall")
