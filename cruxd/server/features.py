"""What each feature adds to the server. Nothing is registered anywhere else."""

from cruxd.server.accounts import callers
from cruxd.server.accounts import handlers as accounts
from cruxd.server.branches import diffs, garbage, jobs, merging
from cruxd.server.changes import crew, evidence, grants, turns
from cruxd.server.changes import handlers as changes
from cruxd.server.checks import flow, surveys
from cruxd.server.checks import handlers as checks
from cruxd.server.forges import following, intake, publishing, pulls
from cruxd.server.hooks import Hooks
from cruxd.server.hosts import errands, polling
from cruxd.server.hosts import handlers as hosts
from cruxd.server.hub import by_operation
from cruxd.server.leads import handlers as leads
from cruxd.server.messages import handlers as messages
from cruxd.server.runs import batches, digest, listing, logs, opening, reconciler
from cruxd.server.runs import handlers as runs
from cruxd.server.sandbox import handlers as sandbox
from cruxd.server.schedules import firing
from cruxd.server.schedules import handlers as schedules
from cruxd.server.siblings import choosing
from cruxd.server.takeovers import handlers as takeovers
from cruxd.server.threads import handlers as threads
from cruxd.server.threads import needs, tail
from cruxd.server.web import handlers as web
from cruxd.server.web import inbox

HANDLERS = by_operation(
    [
        *threads.HANDLERS,
        *needs.HANDLERS,
        *tail.HANDLERS,
        *messages.HANDLERS,
        *takeovers.HANDLERS,
        *opening.HANDLERS,
        *listing.HANDLERS,
        *runs.HANDLERS,
        *reconciler.HANDLERS,
        *batches.HANDLERS,
        *sandbox.HANDLERS,
        *digest.HANDLERS,
        *logs.HANDLERS,
        *hosts.HANDLERS,
        *polling.HANDLERS,
        errands.reply_handler(
            [
                *jobs.FOLLOW_UPS,
                *flow.FOLLOW_UPS,
                *surveys.FOLLOW_UPS,
                *evidence.FOLLOW_UPS,
                *publishing.FOLLOW_UPS,
                *following.FOLLOW_UPS,
                *intake.FOLLOW_UPS,
                *takeovers.FOLLOW_UPS,
            ]
        ),
        *diffs.HANDLERS,
        *garbage.HANDLERS,
        *merging.HANDLERS,
        *checks.HANDLERS,
        *surveys.HANDLERS,
        *publishing.HANDLERS,
        *intake.HANDLERS,
        *leads.HANDLERS,
        *changes.HANDLERS,
        *crew.HANDLERS,
        *grants.HANDLERS,
        *schedules.HANDLERS,
        *accounts.HANDLERS,
        *callers.HANDLERS,
        *web.HANDLERS,
        *inbox.HANDLERS,
    ]
)

# What acts on the end of a run, once that ending has committed.
REACTORS = [firing.REACTOR, turns.REACTOR, flow.REACTOR]

HOOKS = Hooks(
    on_settled=(publishing.on_settled,),
    on_merged=(choosing.drop_the_others,),
    left_to_owner=(pulls.left_to_reviewers, choosing.left_to_owner),
)
