"""A real daemon with its page on, and a real repo whose tests fail while it has a file `broken`."""

from tests.support.repos import make_repo
from tests.support.world import World, script, until

TEST = """\
while [ -e "$HOME/hold-tests" ]; do sleep 0.05; done
for n in $(seq 60); do echo "test_cart_$n PASSED"; done
if [ -e broken ]; then echo 'FAILED test_total: expected <b>12</b>'; exit 1; fi
"""
CART = "".join(f"def price_{n}(cart):\n    return cart.total * {n}\n\n\n" for n in range(20))


def committing(files, report="It is done."):
    """The lines of a scripted task that commits these files."""
    return (
        f"files = {files!r}",
        "[Path(name).parent.mkdir(parents=True, exist_ok=True) for name in files]",
        "[Path(name).write_text(text) for name, text in files.items()]",
        "sh('git add -A && git commit -qm Work')",
        f"report({report!r})",
    )


class Desk(World):
    def __init__(self, home):
        super().__init__(home)
        make_repo(self.cwd, {"cart.py": CART, "test.sh": TEST})
        self.configure(projects={"web": {"repo": self.cwd, "test": "sh test.sh"}})
        self.site = self.json("web", "--port", 0)["server"]

    def link(self):
        """The path of a new sign-in link."""
        return self.api("POST", "/api/web/links")["path"]

    def push(self, text="A task.", project="web"):
        return self.api("POST", "/api/items", project=project, text=text)["id"]

    def queue(self, *lines, **fields):
        return self.api("POST", "/api/runs", project="web", new=script(*lines), **fields)["item"]

    def ask(self, item, kind="answer", question="Which?"):
        fields = {"kind": kind, "question": question, "actor": "lead-web"}
        self.api("POST", f"/api/items/{item}/needs", **fields)

    def show(self, item):
        return self.api("GET", f"/api/items/{item}")

    def said(self, item):
        return [activity["text"] for activity in self.show(item)["activities"]]

    def checked(self, item):
        return self.api("GET", f"/api/items/{item}/checks?wait=60")["checks"]

    def clear(self):
        self.crux("ps")  # This starts the daemon again, if the test killed it.
        self.api("POST", "/api/gate", paused=False, wait=30)
        for thread in self.api("GET", "/api/items"):
            self.api("POST", f"/api/items/{thread['id']}/done", drop=True)
        until(lambda: not self.api("GET", "/api/runs"))
