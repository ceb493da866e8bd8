"""Setting a forge up, and keeping its token from workers."""

from tests.support.repos import git, make_repo
from tests.support.world import script


def test_init_proposes_the_forge_of_a_known_host_and_contacts_nobody(world):
    git(make_repo(world.cwd), "remote", "add", "origin", "git@forgejo.example.invalid:a/b.git")
    assert "Proposed forge: forgejo" in world.crux("init").stderr
    assert world.json("init", "--yes")["forge"] == "forgejo"
    assert world.json("init", "--forge", "none")["forge"] is None


def test_a_key_that_needs_a_forge_is_refused_without_one(world):
    world.configure(projects={"web": {"repo": str(world.cwd), "pr": "auto"}})
    assert "need `forge`" in world.refused("spawn", "--new", "x")
    world.configure(projects={"web": {"forge": "github", "forge_token": "ghp_" + "a" * 36}})
    refusal = world.refused("spawn", "--new", "x")
    assert "name of a variable" in refusal and "aaaa" not in refusal


def test_no_projects_token_reaches_a_worker_unless_pass_env_names_it(world):
    other = {"forge": "gitea", "forge_token": "TEA"}
    world.configure(projects={"other": other, "third": {"forge": "github"}})
    task = script("report(repr([os.environ.get(n) for n in ('TEA', 'GH_TOKEN', 'MINE')]))")
    env = {"TEA": "tea", "GH_TOKEN": "hub", "MINE": "mine"}
    assert world.json("supervise", "--new", task, env=env)["report"] == "[None, None, 'mine']"
    world.configure(worker={"pass_env": ["TEA"]})
    assert world.json("supervise", "--new", task, env=env)["report"] == "['tea', None, 'mine']"
