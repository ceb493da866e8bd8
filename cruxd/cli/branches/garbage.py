"""`gc`: removes finished worktrees and old run folders."""

from collections.abc import Sequence
from dataclasses import asdict

import click

from cruxd.cli.common import api, arguments, output
from cruxd.protocol.branches import routes
from cruxd.system import paths
from cruxd.system.text import some_of


@click.command()
@click.option(
    "--keep",
    type=arguments.DURATION,
    default="7d",
    show_default=True,
    help="Keep run folders, with their logs, for this long.",
)
@click.option("--ignored", is_flag=True, help="Also delete ignored files that setup did not make.")
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@arguments.as_json
def gc(keep: float, ignored: bool, dry_run: bool, as_json: bool) -> None:
    """Remove this machine's finished worktrees and old run folders.

    A worktree goes once its thread is closed, and its work is merged or was dropped. Branches and
    snapshots stay, and so do the run folders of open threads and any with the only copy of a long
    report.
    """
    from cruxd.config import load_config
    from cruxd.host.branches.garbage import collect

    def ask(items: Sequence[int], runs: Sequence[str]) -> routes.Finished:
        return api.ask(routes.FINISHED_AMONG, items=items, runs=runs)

    state, config = paths.state_dir(), load_config()
    swept = collect(state, config, ask, keep=keep, with_ignored=ignored, dry_run=dry_run)
    did, lines = "would be removed" if dry_run else "removed", []
    for tree in swept.worktrees:
        lost = f", with its ignored files {some_of(tree.ignored, 5)}" if tree.ignored else ""
        lines.append(f"{tree.path}: {f'kept, as {tree.kept}' if tree.kept else did + lost}")
    if any(tree.kept and tree.ignored for tree in swept.worktrees):
        lines.append("`cruxd gc --ignored` deletes such ignored files too.")
    lines += [f"{path}: kept, as it is the only whole copy of a report" for path in swept.reports]
    lines.append(f"Run folders: {swept.runs_removed} {did}, {swept.runs_kept} kept.")
    output.emit(as_json, asdict(swept), "\n".join(lines))
