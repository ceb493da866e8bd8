"""The crash test. docs/recovery.md describes it."""

import os
import subprocess
import sys
from pathlib import Path


def run(*args, **env):
    """Its exit status and output, on a fixed seed."""
    done = subprocess.run(
        [sys.executable, "-m", "tests.chaos", "--seed", "1", *map(str, args)],
        cwd=Path(__file__).parents[2],
        env=os.environ | env,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return done.returncode, done.stdout
