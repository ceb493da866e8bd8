"""Filled templates are run by real shells, and what arrives is compared with what was sent."""

import subprocess

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from cruxd.host.leads.templates import fill
from cruxd.system.errors import Refusal

PIECES = [*" '\"\\`$;&|#*~!(){}=é", "$(echo x)", "`echo x`", "${HOME}", "{slug}", "{command}", "a"]
AWKWARD = st.lists(st.sampled_from(PIECES), max_size=6).map(lambda parts: "/" + "".join(parts))
SHOW = "printf %s@"
TMUX = "tmux new-session -d -s {name} -c {repo} '{command}'"


def filled(template, repo="/web", slug="web", command=("claude",)):
    values = {"slug": slug, "name": f"lead-{slug}", "brief_path": "/b.md"}
    return fill("start", template, values | {"repo": repo, "command": command})


def arrives(template, value, shell="sh"):
    command = filled(template, value, command=[*SHOW.split(), value])
    return subprocess.run([shell, "-c", command], capture_output=True, text=True).stdout


@pytest.mark.parametrize(
    "template",
    [
        SHOW + " {repo}",
        SHOW + " '{repo}'",
        SHOW + ' "{repo}"',
        "X=$(date +%s) Y=${HOME} Z='\"' {command}",
        "sh -c '{command}'",
        'bash -c "{command}"',
        "sh -c 'true {repo} \"{repo}\" && exec {command}'",
        "sh -c \"X=$HOME bash -c '{command}'\"",
    ],
)
@settings(max_examples=15)
@given(value=AWKWARD, shell=st.sampled_from(["sh", "bash"]))
@example(value='/it\'s a "$(echo x)" `echo y`', shell="sh")
def test_a_value_arrives_intact_through_every_shell_that_reads_it(template, value, shell):
    if "\\" in value and "-c" in template:
        with pytest.raises(Refusal, match="backslash"):
            filled(template, value, command=[value])
    else:
        assert arrives(template, value, shell) == f"{value}@"


@pytest.mark.parametrize(
    "template",
    [
        f"sh -c '{SHOW} {{repo}}'",
        f'sh -c "{SHOW} {{repo}}"',
        f"{SHOW} $(echo {{repo}})",
        f'{SHOW} "$(echo "{{repo}}")"',
        f"{SHOW} `echo {{repo}}`",
        f"{SHOW} ${{UNSET:-{{repo}}}}",
        f"{SHOW} \\{{repo}}",
        f"eval {SHOW} {{repo}}",
        f"xargs {SHOW} <<END\n{{repo}}\nEND",
        f"# it's\nsh -c '{SHOW} {{repo}}'",
    ],
)
def test_where_quoting_is_uncertain_only_a_plain_value_goes(template):
    assert arrives(template, "/plain/web-2.x") == "/plain/web-2.x@"
    with pytest.raises(Refusal, match="needs quoting"):
        filled(template, "/a $(echo x)")


@pytest.mark.parametrize("template", ['sh -c "echo \\"{command}\\""', "sh -c '{command}"])
def test_a_command_is_refused_among_escaped_or_open_quotes(template):
    with pytest.raises(Refusal, match="needs quoting"):
        filled(template)


@pytest.mark.parametrize("value", [{"repo": "/a#(id)"}, {"repo": "/a;"}, {"slug": "a.com"}])
def test_what_tmux_would_rewrite_is_refused(value):
    with pytest.raises(Refusal, match="tmux would not keep"):
        filled(TMUX, **value)


def test_a_control_character_is_refused():
    with pytest.raises(Refusal, match="control character"):
        filled("cd {repo}", "/a\nb")


@pytest.mark.parametrize("name", ["{folder}", "{repo.parent}", "{repo!r}", "{0}"])
def test_an_unknown_placeholder_is_refused_with_the_valid_ones(name):
    with pytest.raises(Refusal, match=r"\{slug}, \{name}, \{repo}, \{brief_path}, \{command}"):
        filled(f"run '{name}'")


def test_the_braces_of_the_shell_and_of_tmux_are_left_alone():
    template = "{ tmux display -p '#{session_path}' ${HOME} ${repo} {} {a,b}; }"
    assert filled(template) == template
