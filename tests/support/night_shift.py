# ruff: noqa: F821
"""Ten workers for agent.py to run. A thread's number says what its worker does."""

FIRST = {
    "1": "echo left > shared",
    "2": "echo right > shared",
    "3": "touch three broken",
    "4": "date +%N > broken",
    "5": "touch fire",
    "6": "touch petrol",
}
MEND = {
    "2": "git merge main; echo both > shared",
    "3": "rm broken",
    "4": "date +%N > broken",
    "6": "git merge --no-edit main && git mv petrol water",
}

with (home / f"signals/heard-{item}").open("a") as log:
    log.write(brief)
sh(MEND[item] if resumed else FIRST.get(item, f"touch file-{item}"))
sh("git add --all && git commit --quiet --message Work")
report("**Done**, and `all` the tests pass.")
