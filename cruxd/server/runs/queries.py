"""The queries in queries.sql, each with the type of its rows."""

from cruxd.server.runs.rows import (
    Backlog,
    ClosedThread,
    Dependant,
    Dependency,
    HeldRun,
    ModelClues,
    NextRun,
    OpenRun,
    Placement,
    ProjectSpend,
    Run,
    ThreadNews,
)
from cruxd.server.store import SqlFile

_SQL = SqlFile.beside(__file__)

ADD_RUN = _SQL.query("add_run", Run)
GET_RUN = _SQL.query("get_run", Run)
LATEST_RUN = _SQL.query("latest_run", Run)
LATEST_WORK = _SQL.query("latest_work", Run)
LAST_CONVERSATION = _SQL.query("last_conversation", Run)
LAST_WORKER = _SQL.query("last_worker", Run)
SPENT_SINCE = _SQL.query("spent_since", float)
NEXT_PAUSE_ENDS = _SQL.query("next_pause_ends", float)
OPEN_RUNS = _SQL.query("open_runs", OpenRun)
WAITING_RUNS = _SQL.query("waiting_runs", Dependency)
HELD_RUNS = _SQL.query("held_runs", HeldRun)
RUN_IN_CHECKOUT = _SQL.query("run_in_checkout", Placement)
NEXT_RUN = _SQL.query("next_run", NextRun)
UP_FOR_GRABS = _SQL.query("up_for_grabs", Backlog)
HAND_OUT_RUN = _SQL.statement("hand_out_run")
HAND_OVER_RUN = _SQL.statement("hand_over_run")
TAKE_BACK_RUN = _SQL.query("take_back_run", Run)
RUN_STARTED = _SQL.query("run_started", Placement)
ASK_TO_STOP = _SQL.statement("ask_to_stop")
END_RUN = _SQL.statement("end_run")
LET_GO_OF_RUN = _SQL.statement("let_go_of_run")
RUNS_WAITING_FOR = _SQL.query("runs_waiting_for", Dependant)
STRANDED_RUNS = _SQL.query("stranded_runs", Run)
RELEASE_RUN = _SQL.query("release_run", Run)
RUN_HEARD = _SQL.statement("run_heard")
FLAG_RUN = _SQL.statement("flag_run")
UNATTENDED_SPEND = _SQL.query("unattended_spend", float)
THREADS_WITH_NEWS = _SQL.query("threads_with_news", ThreadNews)
SPEND_BY_PROJECT = _SQL.query("spend_by_project", ProjectSpend)
OPEN_AMONG = _SQL.query("open_among", int)
RUN_PROGRESSED = _SQL.query("run_progressed", Run)
FORGET_CONVERSATIONS = _SQL.statement("forget_conversations")
WAIT_FOR = _SQL.statement("wait_for")
ADD_TASK_FILE = _SQL.statement("add_task_file")
OPEN_THREAD_OF_TASK = _SQL.query("open_thread_of_task", int)
COMPLETE_OUTCOME = _SQL.statement("complete_outcome")
CLOSED_AMONG = _SQL.query("closed_among", ClosedThread)
FINISHED_RUNS_AMONG = _SQL.query("finished_runs_among", str)
MODEL_CLUES = _SQL.query("model_clues", ModelClues)
