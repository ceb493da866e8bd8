import shutil
import subprocess

import pytest

ASK = {
    "bash": 'eval "$(cruxd completion bash)"; COMP_WORDS=(NAME swarm d); COMP_CWORD=2;'
    ' $(complete -p NAME | grep -o "_\\w*completion") NAME; echo $COMPREPLY',
    "zsh": 'autoload -U compinit; compinit -u; eval "$(cruxd completion zsh)";'
    " _describe() { echo ${(P)3}; }; words=(NAME swarm d); CURRENT=3; $_comps[NAME]",
    "fish": "cruxd completion fish | source; complete --do-complete 'NAME swarm d'",
}


@pytest.mark.parametrize("name", ["crux", "cruxd"])
@pytest.mark.parametrize("shell", ASK)
def test_the_shell_completes_under_either_name(world, shell, name):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    ask = [shell, "-c", ASK[shell].replace("NAME", name)]
    done = subprocess.run(ask, env=world.env, capture_output=True, text=True)
    assert done.stdout.startswith("down"), done.stderr
