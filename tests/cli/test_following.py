"""What `ps` shows of a worker comes from watching its files, and not from polling them."""

from tests.support.world import until

# It makes each folder on the way to its transcript only after cruxd has looked and found none.
LATE = """\
while [ "$1" != --session-id ]; do shift; done
folder=$HOME/.claude/projects/$(pwd | tr -c 'a-zA-Z0-9\\n' -)
sleep 1; mkdir "$HOME/.claude"; sleep 1.5; mkdir -p "$folder"; sleep 1.5
echo '{"type":"assistant","message":{"content":[{"type":"text","text":"Here at last"}]}}' \\
    >"$folder/$2.jsonl"
exec sleep 3600
"""


def test_a_transcript_that_comes_late_is_noticed_before_anyone_looks_for_it(world):
    world.configure(worker={"command": ["sh", "-c", LATE, "late"]})
    world.spawn()
    assert "Here at last" in until(lambda: world.api("GET", "/api/runs")[0]["doing"], 55)
