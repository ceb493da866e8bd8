"""`say`, row by row, and the promise that no word of the owner's is dropped."""

import base64
import random
import sqlite3
from contextlib import closing

import pytest

from cruxd.protocol.base import parse
from cruxd.protocol.changes.operations import AddAgent, AddChange, SwarmAssign, SwarmNudge
from cruxd.protocol.messages.operations import Download, Say, Upload
from cruxd.protocol.runs.batches import SpawnMany, Task
from cruxd.protocol.runs.live import Live, Progress
from cruxd.protocol.runs.operations import Await, CancelRun, Ps, Spawn
from cruxd.protocol.threads.operations import Activity, Answer, Done, List, Need, NewThread, Show
from cruxd.server.leads import members
from cruxd.server.messages import sending
from cruxd.server.messages.inbox import Sender
from cruxd.server.store import sqlite_file
from cruxd.server.threads import threads
from cruxd.system.errors import Refusal
from tests.support.office import opened

pytestmark = pytest.mark.anyio


@pytest.fixture
def host(office):
    return office.host()


@pytest.fixture
async def job(office, host):
    """The running worker of thread 1."""
    await office.do(Spawn(new="Paint it.", project="web"))
    [job] = await host.take()
    return job


async def say(office, text, **fields):
    return (await office.do(Say(item=1, text=text, **fields)))["delivery"]


async def states(office):
    posts = (await office.do(Show(item=1, limit=1000)))["activities"]
    return {post["text"]: post["message"] for post in posts if post["message"]}


async def ask(office, job, kind="decide"):
    worker = await office.hub.authenticate(job.token)
    return await office.do(Need(item=1, kind=kind, question="Colour?"), worker)


def texts(job):
    return [letter.text for letter in job.letters]


async def test_a_running_worker_is_mailed_until_its_host_says_that_it_heard(office, host, job):
    assert await say(office, "Blue.") == "running"
    [mail] = (await host.poll()).mail
    assert (mail.run, mail.letter.sender, mail.letter.kind) == (job.run, "user", "human")
    host.holding.add(mail.id)
    assert not (await host.poll()).mail
    assert await states(office) == {"Blue.": "waiting"}

    live = Live(model="opus", cost_usd=0.5, doing="Bash(ls)")
    await office.do(Progress(run=job.run, live=live, heard=[mail.letter.id]))
    assert await states(office) == {"Blue.": "heard"}
    [row] = await office.do(Ps())
    assert (row["model"], row["cost_usd"], row["doing"]) == ("opus", 0.5, "Bash(ls)")
    assert (await office.do(Show(item=1)))["model"] == "opus"
    await host.end(job)
    assert not await host.take()


@pytest.mark.parametrize("ending", ["reported", "died"])
async def test_a_worker_that_ends_first_is_resumed_with_it(office, host, job, ending):
    await say(office, "Blue.")
    await host.end(job, ending)
    [again] = await host.take()
    assert (again.resume, texts(again)) == (host.session(job), ["Blue."])
    assert await states(office) == {"Blue.": "waiting"}
    await host.end(again)
    assert await states(office) == {"Blue.": "heard"} and not await host.take()


@pytest.mark.parametrize("how", ["cancel", "timeout", "close"])
async def test_a_stopped_worker_stays_stopped_and_the_next_run_is_told(office, host, job, how):
    await say(office, "Blue.")
    if how == "timeout":
        await host.end(job, "died", cause="timeout")
    else:
        await office.do(Done(item=1) if how == "close" else CancelRun(item=1, note="Enough."))
        await host.end(job, "cancelled")
    assert not await host.take()
    await office.do(Spawn(item=1, reopen=True))
    assert [texts(again) for again in await host.take()] == [["Blue."]]


@pytest.mark.parametrize("resume", [False, True])
async def test_a_run_that_never_started_loses_neither_its_task_nor_a_message(
    office, host, job, resume
):
    await host.end(job)
    await office.do(Spawn(item=1, brief="Now the door.", resume=resume))
    for text in ("Blue.", "Matt."):
        await host.end(*await host.take(), "died", cause="launch", session_id=None)
        assert ("is unheard" in (await office.do(Show(item=1)))["status"]) == (text == "Matt.")
        await say(office, text)
    [again] = await host.take()
    assert again.brief.startswith("Now the door.") and texts(again) == ["Blue.", "Matt."]
    assert again.resume == (host.session(job) if resume else None)


async def test_now_stops_the_turn_and_resumes_unless_a_cancel_follows(office, host, job):
    assert await say(office, "Stop!", now=True) == "interrupting"
    work = await host.poll()
    assert [held.run for held in work.stop] == [job.run] and not work.mail
    await host.end(job, "cancelled")
    [again] = await host.take()
    assert (again.resume, texts(again)) == (host.session(job), ["Stop!"])

    await say(office, "Again!", now=True)
    await office.do(CancelRun(item=1, note="Never mind."))
    await host.end(again, "cancelled")
    assert not await host.take()


async def test_a_queued_run_gets_it_in_its_brief(office, host):
    await office.do(Spawn(new="Paint it.", project="web"))
    assert await say(office, "Blue.") == await say(office, "Matt.", now=True) == "queued"
    [job] = await host.take()
    assert (job.brief, texts(job)) == ("Paint it.", ["Blue.", "Matt."])


async def test_one_open_need_is_answered_even_while_its_worker_runs(office, host, job):
    need = (await ask(office, job))["need"]
    with pytest.raises(Refusal, match="have changed"):
        await say(office, "Typed before the question came.", need=0)
    assert await say(office, "Blue.", need=need) == "answered"
    [mail] = (await host.poll()).mail
    assert (mail.letter.question, mail.letter.text) == ("Colour?", "Blue.")

    await ask(office, job), await ask(office, job)
    assert await say(office, "Which one is this for?") == "running"
    assert len((await office.do(Show(item=1)))["needs"]) == 2


async def test_a_secret_need_takes_no_text(office, host, job):
    await ask(office, job, "secret")
    await host.end(job)
    assert await say(office, "hunter2") == "acknowledged"
    [again] = await host.take()
    stored = [await office.sql(f"SELECT * FROM {table}") for table in ("events", "needs", "runs")]
    assert "hunter2" not in repr((again, [[dict(row) for row in rows] for rows in stored]))


async def test_a_thread_at_rest_resumes_and_one_that_never_ran_starts(office, host):
    await office.do(NewThread(project="web", text="Paint it."))
    assert await say(office, "Blue.") == "started"
    [job] = await host.take()
    assert (job.brief, job.resume, texts(job)) == ("Paint it.", None, ["Blue."])
    await host.end(job)
    assert await say(office, "Now red.") == "resumed"
    [again] = await host.take()
    assert (again.resume, texts(again)) == (host.session(job), ["Now red."])
    await office.do(Done(item=1))
    with pytest.raises(Refusal, match="--reopen"):
        await say(office, "Too late.")


async def test_a_lost_conversation_gives_way_to_one_that_is_told_the_past(office, host, job):
    await say(office, "Use blue.")
    left = {"worktree": True, "branch": "crux/1", "diffstat": "+3 -1", "dirty": True}
    await host.end(
        job, report="I used blue.", heard=[(await host.poll()).mail[0].letter.id], **left
    )
    await say(office, "Now red.")
    [failed] = await host.take()
    gone = "No conversation found with session ID: x"
    await host.end(failed, "died", cause="launch", stderr=gone, session_id=None, **left)

    [fresh] = await host.take()
    assert (fresh.resume, texts(fresh)) == (None, ["Now red."])
    assert fresh.brief.startswith("Paint it.")
    for part in ("> Use blue.", "> I used blue.", "crux/1", "+3 -1", "not committed"):
        assert part in fresh.brief
    assert (await office.do(Await(item=1, run=failed.run, follow=True)))["run"] == fresh.run
    assert (await office.do(Await(item=1, run=failed.run)))["ending"] == "died"
    assert not await office.pushes()


async def test_a_post_and_a_quiet_answer_start_nothing_but_reach_the_next_run(office, host, job):
    await ask(office, job)
    await office.do(Activity(text="Working."), await office.hub.authenticate(job.token))
    await host.end(job)
    await office.do(Activity(item=1, text="Not the door."))
    await office.do(Answer(item=1, text="Blue.", resume=False))
    assert not await host.take()
    await office.do(Spawn(item=1, resume=True))
    assert [texts(again) for again in await host.take()] == [["Not the door.", "Blue."]]


async def test_messages_from_others_keep_their_sender_and_cannot_run_for_ever(office, host, job):
    async def comment(tx):
        thread = await threads.load(tx, 1)
        await sending.send(tx, thread, Sender("user", "forge"), "Again.")
        await threads.save(tx, thread)

    runs = [job]
    while runs:
        await host.end(last := runs[0])
        await office.transact(comment)
        runs = await host.take()
    assert [(letter.sender, letter.kind) for letter in last.letters] == [("user", "forge")]
    assert len(await office.sql("SELECT 1 FROM runs WHERE unattended")) == 10
    assert (await office.do(Show(item=1)))["state"] == "blocked"


@pytest.mark.parametrize("heard", [True, False])
async def test_a_nudge_reaches_a_busy_crew_member_in_its_turn_or_the_next(office, host, heard):
    await office.do(AddAgent(name="ada", project="web"))
    await office.do(AddChange(slug="paint", project="web", text="Paint it."))
    await office.do(SwarmAssign(slug="paint", agent="ada"))
    await office.transact(members.wake)
    [turn] = await host.take()
    await office.do(SwarmNudge(agent="ada", text="Blue."))
    [mail] = (await host.poll()).mail
    await host.end(turn, heard=[mail.letter.id] * heard)
    await office.transact(members.wake)
    assert [(j.kind, texts(j)) for j in await host.take()] == [("crew", ["Blue."])] * (not heard)


@pytest.mark.parametrize("seed", range(5))
async def test_whatever_happens_only_what_reached_a_model_is_marked_heard(office, host, job, seed):
    rng, sent, reached, running = random.Random(seed), set(), set(), [job]
    for step in range(60):
        move = rng.choice(["say", "now", "post", "cancel", "end", "end", "take", "take"])
        if move in ("say", "now", "post"):
            sent.add(text := f"word {step}")
            op = Activity(item=1, text=text)
            await office.do(op if move == "post" else Say(item=1, text=text, now=move == "now"))
        elif move == "cancel" and await office.do(Ps()):
            await office.do(CancelRun(item=1, note="No."))
        elif move == "end" and running:
            ending = rng.choice(["reported", "died", "cancelled"])
            reached |= set(texts(running[0])) if ending == "reported" else set()
            await host.end(running.pop(), ending)
        elif move == "take":
            running += await host.take()
        assert {
            text for text, state in (await states(office)).items() if state == "heard"
        } == reached
    for last in running:
        await host.end(last, "died")
    await say(office, "Last.")
    [last] = await host.take()
    assert set(texts(last)) == sent - reached | {"Last."}


async def test_attachments_go_with_their_message_and_are_refused_when_unfit(office, host, job):
    data = base64.b64encode(b"\x89PNG\0").decode()
    file = await office.do(Upload(name="shot.png", data=data))
    await say(office, "See this.", attach=[file["id"]])
    assert (await office.do(Show(item=1)))["activities"][-1]["attachments"] == [file]
    [enclosed] = (await host.poll()).mail[0].files
    assert await office.do(Download(attachment=enclosed.id)) == {**file, "size": 5, "data": data}

    with pytest.raises(Refusal, match="no uploaded file"):
        await say(office, "And this.", attach=["0" * 12])
    assert "And this." not in await states(office)
    huge = base64.b64encode(bytes((8 << 20) + 1)).decode()
    for name, data, why in [("../x", "", "no folder"), ("x", "!", "base64"), ("x", huge, "8 MB")]:
        with pytest.raises(Refusal, match=why):
            parse(Upload, {"name": name, "data": data})


async def test_a_run_waits_for_every_thread_that_it_is_after(office, host, job):
    await office.do(Spawn(new="Second.", project="web"))
    [second] = await host.take()
    await office.do(Spawn(new="Both.", project="web", after=[1, 2]))
    await host.end(job, head="aaa")
    assert not await host.take() and "after #2" in (await office.do(Ps(item=3)))[0]["why"]
    with pytest.raises(Refusal, match="#1 after #3 after #1"):
        await office.do(Spawn(item=1, after=3))
    await host.end(second, head="bbb")
    [both] = await host.take()
    assert (both.options.base, both.options.also) == ("aaa", ("bbb",))


async def test_a_batch_that_the_server_refuses_leaves_nothing_behind(office):
    good, bad = Spawn(new="Fine.", project="web"), Spawn(new="Bad.", project="web", after=99)
    with pytest.raises(Refusal, match=r"b\.md: There is no thread #99"):
        await office.do(
            SpawnMany(tasks=[Task(name="a.md", spawn=good), Task(name="b.md", spawn=bad)])
        )
    assert await office.do(List(state="all")) == []


async def test_the_first_release_s_unheard_answers_become_waiting_messages(tmp_path):
    path = tmp_path / "crux.db"
    sqlite_file.migrate(path, sqlite_file.SCRIPTS[:6])
    with closing(sqlite3.connect(path)) as db, db:
        db.executescript("""
            INSERT INTO accounts VALUES (1, 'default', 30, 0, 0, '[]');
            INSERT INTO items (account, project, state, line, filed, created_at, updated_at, text)
                VALUES (1, 'web', 'idle', 'Paint it.', 0, 0, 0, 'Paint it.');
        """)
        for question, state in [("Old?", "closed"), ("Blue?", "resuming"), ("Matt?", "resuming")]:
            db.execute(
                "INSERT INTO needs (account, item, kind, actor, state, at, answered_by, question,"
                " answer) VALUES (1, 1, 'decide', 'worker-1', ?, 0, 'user', ?, 'Yes.')",
                (state, question),
            )
            db.execute(
                "INSERT INTO events (account, project, item, topic, type, actor, at, text)"
                " VALUES (1, 'web', 1, 'decisions', 'answer', 'user', 0, 'Yes.')"
            )
    async with opened(str(path)) as office:
        await office.do(Spawn(item=1))
        [job] = await office.host().take()
    told = [(letter.id, letter.question, letter.text) for letter in job.letters]
    assert told == [(2, "Blue?", "Yes."), (3, "Matt?", "Yes.")]
