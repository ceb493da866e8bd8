-- name: expect_checks
INSERT INTO checks (item, account, stage, watched, unmerged)
VALUES (:item, :account, 'due', TRUE, TRUE)
ON CONFLICT (item) DO UPDATE SET stage = 'due', errand = NULL, watched = TRUE;

-- name: save_checks
INSERT INTO checks (item, account, stage, errand, reviewing, watched, unmerged, facts)
VALUES (:item, :account, :stage, :errand, :reviewing, TRUE, :unmerged, :facts)
ON CONFLICT (item) DO UPDATE SET stage = :stage, errand = :errand, reviewing = :reviewing,
    unmerged = :unmerged, facts = :facts;

-- name: watch_branch
UPDATE checks SET watched = :watched WHERE item = :item;

-- name: forget_checks
DELETE FROM checks WHERE item = :item;

-- name: checks_among
SELECT items.id AS item, project, host, base, state, updated_at, stage, errand, reviewing,
    coalesce(facts, '{}') AS facts,
    EXISTS (SELECT 1 FROM runs WHERE runs.item = items.id AND runs.state <> 'ended') AS running
FROM json_each(:items) CROSS JOIN items LEFT JOIN checks ON checks.item = items.id
WHERE items.id = CAST(key AS BIGINT) AND items.account = :account AND branch IS NOT NULL
ORDER BY items.id;

-- name: watched_branches
SELECT item FROM checks JOIN items ON items.id = item
WHERE checks.account = :account AND watched
    AND project = :project -- if project
ORDER BY item DESC LIMIT :limit;

-- name: unmerged_branches
SELECT item FROM checks JOIN items ON items.id = item
WHERE checks.account = :account AND unmerged AND project = :project
    AND state = 'dropped' -- if dropped
ORDER BY item DESC LIMIT :limit;

-- name: add_evidence
INSERT INTO evidence (item, record) VALUES (:item, :record);

-- name: evidence_of
SELECT item, record FROM evidence WHERE item = :item ORDER BY id;

-- name: owners_words
SELECT substr(text, 1, 6000) AS text FROM events LEFT JOIN messages ON event = events.id
WHERE events.item = :item AND (
    kind = 'human'
    OR (type = 'spawned' AND actor = 'user' AND text NOT IN ('resuming', 'spawned a worker'))
) ORDER BY events.id DESC LIMIT 10;

-- name: answered_checks_need
SELECT id FROM needs
WHERE actor = 'checks' AND run = :run AND item = :item AND question LIKE :question
    AND answer IS NOT NULL;

-- name: withdraw_checks_needs
UPDATE needs SET state = 'closed'
WHERE item = :item AND state <> 'closed' AND actor = :actor AND question LIKE :question
RETURNING id;
