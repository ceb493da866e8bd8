"""The manual says only what is so: its examples run, and its commands and links exist."""

import re
import subprocess
from pathlib import Path

import click
import pytest

from cruxd.cli.group import cruxd
from tests.support.repos import make_repo
from tests.support.world import script

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PROSE = [*PAGES, ROOT / "CHANGELOG.md"]
# These need systemd, a network or PostgreSQL. The tests of their own areas run them.
ELSEWHERE = re.compile(r"\b(service|server|database|hosts|account)\b")


def examples():
    """Each page's first shell block of cruxd's own commands. Later ones need an agent's work."""
    for page in PAGES:
        for block in re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL):
            commands = re.sub(r"\s+#.*|\\\n", "", block)
            ours = all(line.startswith(("crux", "cd ")) for line in commands.splitlines() if line)
            if ours and not ELSEWHERE.search(commands):
                yield pytest.param(block, id=page.stem)
                break


@pytest.mark.parametrize("block", list(examples()))
def test_an_example_runs_as_written(world, block):
    repo = make_repo(world.home / "code/web")
    (world.home / "tonight").mkdir()
    work = script("sh('echo x >fix && git add fix && git commit -m Fix')", "report()")
    (world.home / "tonight/fix.md").write_text(work)
    world.configure(projects={"web": {"repo": repo, "test": "true"}})
    shell = ["sh", "-ex", "-c", block]
    done = subprocess.run(
        shell, cwd=repo, env=world.env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PROSE, ids=lambda page: page.stem)
def test_every_command_and_option_that_is_named_exists(page):
    for line in re.findall(
        r"(?:`|^|^\$ )cruxd? ([a-z][^`#&|\n]*)(?=[`#&|]|$)", code_of(page), re.M
    ):
        command, words = cruxd, line.split()
        while isinstance(command, click.Group) and words and words[0].isalpha():
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, line
        known = {name for p in command.params for name in (*p.opts, *p.secondary_opts)}
        assert set(re.findall(r"--[a-z-]+", line)) <= known | {"--help"}, line


def code_of(page):
    return "\n".join(re.findall(r"(?s)```(?:sh|console)\n.*?```|`[^`\n]+`", page.read_text()))


@pytest.mark.parametrize("page", PROSE, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        assert not anchor or anchor in anchors_of(target), f"{name}#{anchor}"


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def test_the_readme_lists_every_page_and_the_manual_every_command():
    readme, manual = PAGES[0].read_text(), "".join(map(code_of, PAGES))
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
    names = cruxd.list_commands(click.Context(cruxd))
    assert [name for name in names if not re.search(rf"(`|cruxd? ){name}\b", manual)] == []


def test_every_file_that_the_guide_to_the_code_names_exists():
    named = re.findall(r"`([\w*/]+(?:/|\.py|\.sql))`", (ROOT / "docs/code.md").read_text())
    assert named
    assert [
        path for path in named if path != "cruxd/" and not any(ROOT.glob(f"cruxd/{path}"))
    ] == []
