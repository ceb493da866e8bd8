-- name: threads
-- Each thread that has news, with the last of its runs that reached a host.
SELECT items.id AS item, items.project, coalesce(title, line) AS title, items.state, status,
    branch, workdir, merged, runs.ended_at, runs.outcome, substr(runs.report, 1, 2000) AS report,
    (SELECT max(at) FROM events WHERE item = items.id AND type = 'merged') AS merged_at,
    (SELECT sum(cost_usd) FROM runs WHERE item = items.id AND ended_at >= :since) AS cost_usd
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

-- name: spend
SELECT project, count(*) AS runs, count(*) - count(cost_usd) AS unpriced,
    coalesce(sum(cost_usd), 0) AS usd,
    coalesce(sum(CASE WHEN unattended THEN cost_usd END), 0) AS unattended_usd
FROM runs WHERE account = :account AND ended_at >= :since AND host IS NOT NULL
GROUP BY project ORDER BY project;

-- name: open_among
SELECT items.id FROM json_each(:items) CROSS JOIN items
WHERE items.id = CAST(key AS BIGINT) AND account = :account AND (
    state NOT IN ('done', 'dropped') OR EXISTS (SELECT 1 FROM runs WHERE item = items.id AND held)
) ORDER BY 1;
