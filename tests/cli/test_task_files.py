"""Task files as people write and save them, and options that are given twice."""

import click
import pytest

from cruxd.cli.group import cruxd
from cruxd.cli.runs import task_files
from cruxd.system.errors import Refusal
from tests.support.repos import commit, git, make_repo, write
from tests.support.world import script

CLEAN = "---\ntitle: Café\nafter: [a.md, b]\nbudget: 2.50\n---\n\n# Paint\n\nDo it.\n"


def read(tmp_path, text):
    (tmp_path / "task.md").write_bytes(text.encode())
    return task_files.read(tmp_path / "task.md")


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "\n\n" + CLEAN.replace("---\n", "---  \n"),
        CLEAN.replace(": ", ":\t"),
        CLEAN.replace(": ", ":\N{NO-BREAK SPACE}"),
        CLEAN.replace("title: Café", "# A comment.\nTitle: 'Café'  # Another.\nmodel:"),
        CLEAN.replace(" [a.md, b]", "\n\t- a.md\n\t- b"),
        CLEAN.replace("2.50\n---", "2.50\n..."),
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(tmp_path, saved):
    task = read(tmp_path, saved)
    assert task.values == {"title": ["Café"], "after": ["a.md", "b"], "budget": ["2.50"]}
    assert task.text == "# Paint\n\nDo it.\n"


@pytest.mark.parametrize(
    ("matter", "said"),
    [
        ("title: x\nmodle: opus\n---\nGo.", r":3: There is no key modle. Did you mean model\?"),
        ("title: x\ntitle: y\n---\nGo.", ":3: title is given twice"),
        ("model: x\ntitle: Fix: it\n---\nGo.", ":3: This is not YAML.*quotes"),
        ("title: Fix #12\n---\nGo.", ":2: YAML drops what follows a #"),
        ("after: #7\n---\nGo.", ":2: YAML drops what follows a #"),
        ("title:x\n---\nGo.", ":2: .*a space after the colon"),
        ("model: [a, b]\n---\nGo.", ":2: model takes one value"),
        ("title: x\n\nGo.", ":1: .*no closing line"),
        ("title: x\n---\n", ": There is no task"),
    ],
)
def test_a_bad_line_is_refused_with_its_file_and_number(tmp_path, matter, said):
    with pytest.raises(Refusal, match=rf"task\.md{said}"):
        read(tmp_path, f"---\n{matter}")


@pytest.mark.parametrize(
    ("text", "heading"),
    [
        ("Intro.\n\n```sh\n# a comment\n```\n\n## Paint it ##\n# Later", "Paint it"),
        ("Paint it\n========\nGo.", "Paint it"),
        ("---\nA rule, and then prose.\n\n---\n#12 is no heading", None),
    ],
)
def test_the_title_is_the_first_heading(tmp_path, text, heading):
    task = read(tmp_path, text)
    assert (task.heading(), task.text) == (heading, text)


def test_one_folder_is_an_evening_across_repos(world):
    web, api = make_repo(world.cwd), make_repo(world.home / "api")
    git(api, "branch", "release"), commit(api, {"new.txt": "new"})
    world.crux("pause"), world.crux("push", "Register it.", cwd=api)
    files = "report(' '.join(sorted(os.listdir())))"
    attached = "report(open(brief.split('to read: ')[-1].split(chr(10))[0]).read())"
    add = lambda name: script(f"sh('touch {name}; git add .; git commit -m x')", "report()")  # noqa: E731
    tasks = {
        "1-both.md": f"---\nafter: [2-left, 3-right.md]\n---\n# Join them\n{script(files)}",
        "2-left.md": add("left").replace("-m x", "-m x; touch loose"),
        "3-right.md": f"---\ntitle: The right\nmodel: opus\nbudget: $3\n---\n{add('right')}",
        "4-api.md": f"---\nproject: api\nbase: release\ncli: claude\n---\n{script(files)}",
        "5-log.md": f"---\nattach: crash.txt\n---\n{script(attached)}",
        "crash.txt": "Segfault.",
    }
    write(folder := world.home / "tonight", tasks)
    for bad, said in [
        ("project: nope", "There is no project nope"),
        ("after: missing", "There is no task file missing"),
        ("after: 9-bad", "This is a cycle"),
        ("attach: gone.png", "Cannot attach"),
        ("budget: 1,500", "Give the budget in dollars"),
        ("model: two words", ""),
        ("base: no-such-branch", ""),
    ]:
        write(folder, {"9-bad.md": f"---\ntitle: Bad\n{bad}\n---\nGo."})
        assert f"9-bad.md:3: {said}" in world.refused("spawn", "--from", folder)
    write(folder, {"9-bad.md": None})
    assert world.json("ps") == []

    assert len(world.json("spawn", "--from", folder)) == 5
    runs = {run["title"]: run for run in world.json("ps")}
    assert list(runs) == ["2-left", "The right", "Join them", "4-api", "5-log"]
    assert (runs["The right"]["model"], runs["4-api"]["project"]) == ("opus", "api")
    world.crux("unpause")
    reports = {title: world.wait(run["item"])["report"] for title, run in runs.items()}
    assert reports["Join them"] == ".git README.md left loose right"
    both = f"crux/{runs['Join them']['item']}"
    assert git(web, "ls-tree", "--name-only", both).split() == ["README.md", "left", "right"]
    assert (reports["4-api"], reports["5-log"]) == (".git README.md", "Segfault.")

    world.crux("pause"), world.crux("done", runs["4-api"]["item"])
    write(folder, {"crash.txt": "Another."}), commit(web, {"later.txt": ""})
    said = world.crux("spawn", "--from", folder).stdout
    assert said.count("Skipped") == 3 and "--again" in said
    assert [run["title"] for run in world.json("ps")] == ["4-api", "5-log"]
    assert len(world.json("spawn", "--from", folder, "--again")) == 5


def test_a_repeated_project_or_after_counts_every_value(world):
    world.crux("pause")
    both = ("--project", "a", "--project", "b")
    assert [run["project"] for run in world.json("spawn", "--new", "-", *both, input="Go.")] == [
        "a",
        "b",
    ]
    world.crux("spawn", "--new", "Last.", "--project", "c", "--after", 1, "--after", 2)
    assert [thread["id"] for thread in world.json("list", *both)] == [2, 1]
    assert (
        "cycle"
        in (world.crux("cancel", 2, "--note", "x"), world.refused("spawn", 2, "--after", 3))[1]
    )
    events = world.crux("tail", "--once", "--topics", "items", *both).stdout
    assert events.count('"pushed"') == 2


def single_valued_options(group, path=()):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        for option in command.params:
            if isinstance(option, click.Option) and not (option.is_flag or option.multiple):
                yield [*path, name], option.opts[0]
        if isinstance(command, click.Group):
            yield from single_valued_options(command, (*path, name))


def test_no_command_keeps_only_the_last_of_a_repeated_option():
    found = list(single_valued_options(cruxd))
    assert (["change", "add"], "--project") in found
    for words, option in found:
        with pytest.raises(click.UsageError, match="is given 2 times"):
            cruxd.main([*words, option, "1", f"{option}=2"], standalone_mode=False)
