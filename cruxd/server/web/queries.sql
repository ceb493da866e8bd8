-- name: add_link
INSERT INTO sessions (hash, account, signed_in, expires_at)
VALUES (:hash, :account, FALSE, :until);

-- name: use_link
UPDATE sessions SET hash = :session, signed_in = TRUE, expires_at = :until
WHERE hash = :link AND NOT signed_in AND expires_at > :now;

-- name: get_session
SELECT account FROM sessions WHERE hash = :hash AND signed_in AND expires_at > :now;

-- name: end_session
DELETE FROM sessions WHERE hash = :hash;

-- name: end_all_sessions
DELETE FROM sessions WHERE account = :owner RETURNING signed_in, expires_at;

-- name: forget_expired_sessions
DELETE FROM sessions WHERE account = :account AND expires_at <= :now;

-- name: ended_runs
SELECT runs.id AS run, item, runs.project, kind, actor, started_at, ended_at, ending, cost_usd,
    coalesce(title, line) AS title,
    (SELECT id FROM events WHERE run = runs.id
        AND type IN ('reported', 'died', 'unreadable', 'cancelled')) AS post
FROM runs LEFT JOIN items ON items.id = item
WHERE runs.account = :account AND ended_at >= :since AND started_at <= :until
ORDER BY ended_at DESC LIMIT :limit;

-- name: count_endings
SELECT ending, count(*) AS runs, coalesce(sum(cost_usd), 0) AS usd,
    count(started_at) - count(cost_usd) AS unpriced,
    coalesce(sum(CASE WHEN estimated THEN cost_usd END), 0) AS estimated_usd
FROM runs
WHERE account = :account AND ended_at >= :since AND coalesce(started_at, ended_at) <= :until
GROUP BY ending;

-- name: count_open_runs
SELECT state, count(*) AS runs FROM runs WHERE account = :account AND state <> 'ended'
GROUP BY state;

-- name: lately_updated
SELECT id FROM items WHERE account = :account AND state NOT IN ('done', 'dropped')
ORDER BY updated_at DESC LIMIT :limit;

-- name: sum_up_threads
SELECT items.id AS item, items.project, coalesce(title, line) AS title, items.state, updated_at,
    runs.ended_at, runs.outcome, substr(runs.report, 1, 2000) AS report,
    (SELECT id FROM runs WHERE item = items.id AND state <> 'ended') AS open_run,
    (SELECT sum(cost_usd) FROM runs WHERE item = items.id) AS cost_usd,
    (SELECT count(*) FROM runs WHERE item = items.id AND estimated) AS estimated,
    (SELECT count(started_at) - count(cost_usd) FROM runs
        WHERE item = items.id AND state = 'ended') AS unpriced
FROM json_each(:items) CROSS JOIN items LEFT JOIN runs ON runs.seq = (
    SELECT seq FROM runs WHERE item = items.id AND state = 'ended' AND kind <> 'review'
    ORDER BY seq DESC LIMIT 1
)
WHERE items.id = CAST(key AS BIGINT) AND items.account = :account
ORDER BY updated_at DESC;

-- name: backlog
SELECT
    (SELECT count(*) FROM needs WHERE account = :account AND state = 'open') AS needs,
    (SELECT count(*) FROM pushes WHERE account = :account AND due_at IS NOT NULL) AS pushes;
