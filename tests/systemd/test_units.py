"""Runs under_a_manager.py beside a real, private `systemd --user` and journald."""

import subprocess
import sys
from pathlib import Path

import pytest

HERE = Path(__file__).parent
WITH_SYSTEMD = HERE.parent / "support/with-systemd"


def test_the_service_keeps_its_promises_under_a_real_user_manager(tmp_path):
    probe = subprocess.run([WITH_SYSTEMD, "true"], capture_output=True, text=True)
    if probe.returncode:
        pytest.skip(f"no private user manager can be had here: {probe.stderr.strip()[-200:]}")
    inner = [sys.executable, "-m", "pytest", "-q", f"--basetemp={tmp_path}/inner"]
    done = subprocess.run(
        [WITH_SYSTEMD, *inner, HERE / "under_a_manager.py"], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr


def test_with_no_user_manager_install_says_so_and_writes_nothing(world):
    said = world.refused("service", "install", env={"XDG_RUNTIME_DIR": str(world.home / "none")})
    assert "no systemd user manager" in said
    assert not (world.home / ".config/systemd").exists()
    assert not list(world.config_dir.glob("*.env"))
