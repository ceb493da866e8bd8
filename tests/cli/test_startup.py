"""Everyday commands start quickly because they leave the heavy packages alone."""

HEAVY = {"pydantic", "aiohttp", "anyio", "rich", "http"}


def imported_by(world, *args):
    done = world.crux(*args, env={"PYTHONPROFILEIMPORTTIME": "1"})
    lines = [line for line in done.stderr.splitlines() if line.startswith("import time:")]
    return {line.rpartition("|")[2].strip().partition(".")[0] for line in lines}


def test_everyday_commands_import_no_heavy_package(world):
    item = world.spawn("report('Done')")
    world.wait(item)  # By now the daemon is up, and the project is known.
    for args in (["ps"], ["list"], ["show", item], ["wait", item], ["spawn", "--new", "Another"]):
        packages = imported_by(world, *args)
        assert "cruxd" in packages, "no imports were recorded"
        assert ("click" in packages) == (args != ["ps"])
        assert not packages & HEAVY, args
