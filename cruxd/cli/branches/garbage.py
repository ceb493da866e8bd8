"""`gc`: removes finished worktrees and old run folders."""

from collections.abc import Sequence
from dataclasses import asdict

import click

from cruxd.cli.common import api, arguments, output
from cruxd.protocol.branches import routes
from cruxd.system import paths


@click.command()
@click.option(
    "--keep", type=arguments.DURATION, default="7d", show_default=True, help="For run folders."
)
@click.option("--dry-run", is_flag=True, help="Only say what would be removed.")
@arguments.as_json
def gc(keep: float, dry_run: bool, as_json: bool) -> None:
    """Remove this machine's finished worktrees and old run folders.

    A worktree goes once its thread is closed and it is clean and merged. Branches and snapshots
    stay, and so do the run folders of open threads and any with the only copy of a long report.
    """
    from cruxd.config import load_config
    from cruxd.host.branches.garbage import collect

    def open_among(items: Sequence[int]) -> list[int]:
        return api.ask(routes.OPEN_AMONG, items=items) if items else []

    swept = collect(paths.state_dir(), load_config(), open_among, keep=keep, dry_run=dry_run)
    did = "would be removed" if dry_run else "removed"
    lines = [
        f"{tree.path}: {f'kept, as {tree.kept}' if tree.kept else did}" for tree in swept.worktrees
    ]
    lines += [f"{path}: kept, as it is the only whole copy of a report" for path in swept.reports]
    lines.append(f"Run folders: {swept.runs_removed} {did}, {swept.runs_kept} kept.")
    output.emit(as_json, asdict(swept), "\n".join(lines))
