-- name: add_run
INSERT INTO runs (
    id, account, project, item, kind, actor, state, priority, unattended, foreground, after_item,
    after_all, resume_run, resumes, inbox_to, in_place, checkout, options, pinned, created_at,
    brief, origin, crashes, not_before, cli, movable
) VALUES (
    :id, :account, :project, :item, :kind, :actor, 'queued', :priority, :unattended, :foreground,
    :after_item, :after_all, :resume_run, :resumes, :inbox_to, :in_place, :checkout, :options,
    :pinned, :now, :brief, :origin, :crashes, :not_before, :cli, :movable
) RETURNING *;

-- name: get_run
SELECT * FROM runs WHERE id = :id AND account = :account;

-- name: latest_run
SELECT * FROM runs WHERE item = :item AND account = :account
    AND id = :id -- if id
ORDER BY seq DESC LIMIT 1;

-- name: latest_work
SELECT * FROM runs WHERE item = :item AND kind <> 'review' ORDER BY seq DESC LIMIT 1;

-- name: last_conversation
SELECT * FROM runs
WHERE item = :item AND project = :project AND kind = 'worker' AND session_id IS NOT NULL
ORDER BY seq DESC LIMIT 1;

-- name: last_worker
SELECT * FROM runs WHERE item = :item AND kind = 'worker' ORDER BY seq DESC LIMIT 1;

-- name: spent_since
SELECT coalesce(sum(coalesce(cost_usd, assumed_usd)), 0) AS usd FROM runs
WHERE item = :item AND coalesce(origin, id) = :origin;

-- name: next_pause_ends
SELECT not_before FROM runs
WHERE account = :account AND state = 'queued' AND not_before IS NOT NULL AND not_before > :now
ORDER BY not_before LIMIT 1;

-- name: open_runs
SELECT runs.id, runs.item, runs.project, kind, actor, runs.state, pid, runs.host, pinned, in_place,
    not_before, checkout, after_item, unattended, flagged, cancel, runs.created_at, started_at, heard_at,
    live, runs.options, (SELECT actor FROM takeovers WHERE item = runs.item) AS taken_by,
    (SELECT count(*) FROM messages WHERE item = runs.item AND state = 'waiting') AS unheard,
    coalesce(items.title, items.line) AS title, items.status, items.state AS thread_state,
    runs.cli, movable
FROM runs LEFT JOIN items ON items.id = runs.item
WHERE runs.account = :account AND runs.state <> 'ended'
    AND (runs.state <> 'queued' OR runs.item = :item) -- if started
ORDER BY seq;

-- name: waiting_runs
-- The `+ 0` keeps SQLite off the indexes that hold all of an account's runs.
SELECT item, after_all FROM runs WHERE after_item IS NOT NULL AND account + 0 = :account;

-- name: held_runs
SELECT id, item, project, kind, state, cancel, pid, session_id FROM runs
WHERE account = :account AND host = :host AND held;

-- name: run_in_checkout
SELECT item, project, host FROM runs
WHERE account = :account AND host = :host AND checkout = :checkout AND held;

-- name: next_run
-- The head of each project's queue; of those, the one whose project has had the least lately.
SELECT head.*, coalesce(head.checkout, offers.checkout) AS would_use
FROM projects
LEFT JOIN offers ON offers.account = :account AND offers.host = :host AND offers.project = slug
JOIN runs head ON head.seq = (
    SELECT seq FROM runs queued
    WHERE queued.account = :account AND queued.project = slug AND state = 'queued'
        AND after_item IS NULL AND coalesce(not_before, 0) <= :now
        AND NOT EXISTS (SELECT 1 FROM takeovers WHERE item = queued.item)
        AND (pinned = :host OR (pinned IS NULL AND offers.project IS NOT NULL))
        AND priority = 0 -- if leads_only
        AND NOT unattended -- if capped
        AND slug || ' ' || kind || ' ' || coalesce(queued.cli, '') -- if lanes
            || CASE WHEN movable THEN '+' ELSE '' END -- if lanes
            NOT IN (SELECT key FROM json_each(:lanes)) -- if lanes
        AND (kind = 'lead' OR NOT (in_place OR (kind <> 'review' AND offers.plain IS TRUE))
            OR NOT EXISTS (
            SELECT 1 FROM runs WHERE account = :account AND host = :host AND held
                AND checkout = coalesce(queued.checkout, offers.checkout)
        ))
    ORDER BY priority, seq LIMIT 1
)
WHERE projects.account = :account
ORDER BY head.priority,
    (SELECT count(*) FROM runs WHERE account = :account AND project = slug AND held),
    (SELECT coalesce(max(started_at), 0) FROM runs WHERE account = :account AND project = slug),
    head.seq
LIMIT 1;

-- name: up_for_grabs
-- For each of a host's projects: is a lead's turn, and is any other run, queued for any host?
SELECT project,
    EXISTS (
        SELECT 1 FROM runs WHERE account = :account AND project = offers.project
            AND state = 'queued' AND priority = 0 AND pinned IS NULL AND after_item IS NULL
    ) AS turns,
    EXISTS (
        SELECT 1 FROM runs WHERE account = :account AND project = offers.project
            AND state = 'queued' AND priority > 0 AND pinned IS NULL AND after_item IS NULL
    ) AS queue
FROM offers WHERE account = :account AND host = :host;

-- name: hand_out_run
UPDATE runs SET state = :state, host = :host, held = TRUE, checkout = :checkout, cli = :cli,
    token_hash = :token_hash, session_id = :session_id, total_cost_usd = :spent,
    started_at = :now, heard_at = :now
WHERE id = :id AND state <> 'ended';

-- name: hand_over_run
UPDATE runs SET resume_run = NULL, options = :options, brief = :brief WHERE id = :id;

-- name: take_back_run
UPDATE runs SET state = 'queued', host = NULL, held = FALSE, token_hash = NULL, started_at = NULL,
    checkout = CASE WHEN pinned IS NOT NULL THEN checkout END
WHERE id = :id AND state = 'starting' RETURNING *;

-- name: run_started
UPDATE runs SET state = 'running', pid = :pid, session_id = :session_id
WHERE id = :id AND account = :account AND state IN ('starting', 'running')
RETURNING item, project, host;

-- name: ask_to_stop
UPDATE runs SET cancel = :cancel WHERE id = :id AND cancel IS NULL;

-- name: end_run
UPDATE runs SET state = 'ended', held = :held, token_hash = NULL, after_item = NULL,
    ended_at = :now, ending = :ending, session_id = :session_id, cost_usd = :cost_usd,
    estimated = :estimated, assumed_usd = :assumed_usd,
    total_cost_usd = coalesce(:total_cost_usd, total_cost_usd), outcome = :outcome, report = :report
WHERE id = :id AND state <> 'ended';

-- name: let_go_of_run
UPDATE runs SET held = FALSE, cost_usd = :cost_usd, estimated = :estimated,
    assumed_usd = :assumed_usd
WHERE id = :id;

-- name: runs_waiting_for
SELECT id, project, options, brief, after_all FROM runs WHERE after_item = :item;

-- name: stranded_runs
-- The runs that wait for a thread that has closed, and has no run left that could report.
SELECT * FROM runs waiting WHERE after_item IS NOT NULL AND account + 0 = :account
    AND (SELECT state FROM items WHERE id = waiting.after_item) IN ('done', 'dropped')
    AND NOT EXISTS (SELECT 1 FROM runs WHERE item = waiting.after_item AND state <> 'ended')
    AND NOT EXISTS (SELECT 1 FROM checks WHERE item = waiting.after_item AND stage IS NOT NULL);

-- name: wait_for
UPDATE runs SET after_item = :item WHERE id = :id;

-- name: release_run
UPDATE runs SET after_item = NULL, options = :options, pinned = coalesce(pinned, :host),
    brief = :brief
WHERE id = :id RETURNING *;

-- name: run_heard
UPDATE runs SET heard_at = :now, flagged = FALSE WHERE id = :id;

-- name: flag_run
UPDATE runs SET flagged = TRUE WHERE id = :id;

-- name: unattended_spend
SELECT coalesce(sum(coalesce(cost_usd, assumed_usd)), 0) AS usd FROM runs
WHERE account = :account AND ended_at >= :since AND unattended;

-- name: threads_with_news
-- Each thread that has news, with the last of its runs that reached a host.
SELECT items.id AS item, items.project, coalesce(title, line) AS title, items.state, status,
    branch, workdir, merged, runs.ended_at, runs.outcome, substr(runs.report, 1, 2000) AS report,
    (SELECT max(at) FROM events WHERE item = items.id AND type = 'merged') AS merged_at,
    (SELECT sum(cost_usd) FROM runs WHERE item = items.id AND ended_at >= :since) AS cost_usd,
    EXISTS (SELECT 1 FROM runs WHERE item = items.id AND ended_at >= :since AND estimated)
        AS estimated,
    (
        SELECT count(*) - count(cost_usd) FROM runs
        WHERE item = items.id AND ended_at >= :since AND host IS NOT NULL
    ) AS unpriced
FROM items LEFT JOIN runs ON runs.seq = (
    SELECT seq FROM runs
    WHERE item = items.id AND state = 'ended' AND kind <> 'review' AND host IS NOT NULL
    ORDER BY seq DESC LIMIT 1
)
WHERE items.id IN (
    SELECT item FROM runs WHERE account = :account AND ended_at >= :since
    UNION SELECT item FROM runs WHERE account = :account AND state <> 'ended'
    UNION SELECT item FROM needs WHERE account = :account AND state = 'open'
    UNION SELECT id FROM items WHERE account = :account AND updated_at >= :since
        AND state IN ('done', 'dropped') AND branch IS NOT NULL
)
ORDER BY items.id;

-- name: spend_by_project
SELECT project, count(*) AS runs, count(*) - count(cost_usd) AS unpriced,
    coalesce(sum(cost_usd), 0) AS usd,
    coalesce(sum(CASE WHEN unattended THEN cost_usd END), 0) AS unattended_usd,
    coalesce(sum(CASE WHEN estimated THEN cost_usd END), 0) AS estimated_usd
FROM runs WHERE account = :account AND ended_at >= :since AND host IS NOT NULL
GROUP BY project ORDER BY project;

-- name: open_among
SELECT items.id FROM json_each(:items) CROSS JOIN items
WHERE items.id = CAST(key AS BIGINT) AND account = :account AND (
    state NOT IN ('done', 'dropped') OR EXISTS (SELECT 1 FROM runs WHERE item = items.id AND held)
    OR EXISTS (SELECT 1 FROM takeovers WHERE item = items.id)
) ORDER BY 1;

-- name: run_progressed
UPDATE runs SET live = :live WHERE id = :id AND account = :account AND state <> 'ended' RETURNING *;

-- name: forget_conversations
UPDATE runs SET session_id = NULL WHERE item = :item AND kind = 'worker';

-- name: add_task_file
INSERT INTO task_files (item, account, fingerprint) VALUES (:item, :account, :fingerprint);

-- name: open_thread_of_task
SELECT item FROM task_files WHERE account = :account AND fingerprint = :fingerprint
    AND (SELECT state FROM items WHERE id = item) NOT IN ('done', 'dropped')
ORDER BY item DESC LIMIT 1;

-- name: complete_outcome
UPDATE runs SET outcome = :outcome WHERE id = :id AND account = :account;

-- name: closed_among
SELECT items.id, state, host, base FROM json_each(:items) CROSS JOIN items
WHERE items.id = CAST(key AS BIGINT) AND account = :account AND state IN ('done', 'dropped')
ORDER BY 1;

-- name: finished_runs_among
SELECT runs.id FROM json_each(:runs) CROSS JOIN runs
WHERE runs.id = key AND account = :account AND state = 'ended' AND NOT EXISTS (
    SELECT 1 FROM items WHERE items.id = runs.item AND items.state NOT IN ('done', 'dropped')
) ORDER BY 1;

-- name: model_clues
SELECT options, live, outcome FROM runs
WHERE item = :item AND kind <> 'review' ORDER BY seq DESC LIMIT 1;
