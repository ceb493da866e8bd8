-- name: add_link
INSERT INTO sessions (hash, account, signed_in, expires_at)
VALUES (:hash, :account, FALSE, :until);

-- name: use_link
UPDATE sessions SET hash = :session, signed_in = TRUE, expires_at = :until
WHERE hash = :link AND NOT signed_in AND expires_at > :now RETURNING account;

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
    coalesce(title, line) AS title
FROM runs LEFT JOIN items ON items.id = item
WHERE runs.account = :account AND ended_at >= :since AND started_at IS NOT NULL
ORDER BY ended_at DESC LIMIT :limit;

-- name: count_endings
SELECT ending, count(*) AS runs, coalesce(sum(cost_usd), 0) AS usd FROM runs
WHERE account = :account AND ended_at >= :since GROUP BY ending;

-- name: count_open_runs
SELECT state, count(*) AS runs FROM runs WHERE account = :account AND state <> 'ended'
GROUP BY state;

-- name: backlog
SELECT
    (SELECT count(*) FROM needs WHERE account = :account AND state = 'open') AS needs,
    (SELECT count(*) FROM pushes WHERE account = :account AND due_at IS NOT NULL) AS pushes;
