-- name: add_project
INSERT INTO projects (account, slug) VALUES (:account, :slug) ON CONFLICT DO NOTHING;

-- name: all_projects
SELECT slug, open FROM projects WHERE account = :account ORDER BY slug;

-- name: count_open
INSERT INTO projects (account, slug, open) VALUES (:account, :slug, :more)
ON CONFLICT (account, slug) DO UPDATE SET open = projects.open + :more;

-- name: project_slugs
SELECT slug FROM projects WHERE account = :account ORDER BY slug;

-- name: add_thread
INSERT INTO items (
    id, -- if number
    account, project, state, title, line, filed, created_at, updated_at, text
) VALUES (
    :number, -- if number
    :account, :project, :state, :title, :line, :filed, :now, :now, :text
) RETURNING *;

-- name: get_thread
SELECT *,
    (SELECT id FROM runs WHERE item = items.id AND state <> 'ended') AS run,
    (SELECT count(*) FROM needs
        WHERE item = items.id AND state <> 'closed' AND state = 'open') AS open_needs,
    EXISTS (SELECT 1 FROM messages WHERE item = items.id AND state = 'waiting') AS unheard,
    (SELECT count(*) FROM runs WHERE after_item = items.id) AS dependants,
    EXISTS (SELECT 1 FROM checks WHERE item = items.id AND stage IS NOT NULL) AS checking,
    (SELECT slug FROM changes WHERE item = items.id) AS change,
    EXISTS (SELECT 1 FROM changes WHERE item = items.id AND NOT ready) AS held
FROM items WHERE id = :id AND account = :account;

-- name: save_thread
UPDATE items SET project = :project, state = :state, title = :title, status = :status,
    filed = :filed, spawns = :spawns, host = :host, workdir = :workdir, branch = :branch,
    unasked = :unasked, base = :base, merged = :merged, updated_at = :now
WHERE id = :id;

-- name: list_threads
-- `id > 0` is always true, but it makes SQLite read a word's threads in order and stop early.
-- The `+ 0` keeps PostgreSQL from reading all words in the order of their threads.
SELECT id, project, state, title, status, line AS text, branch, created_at, updated_at,
    (SELECT ending FROM runs WHERE item = items.id ORDER BY seq DESC LIMIT 1) AS ending
FROM items
WHERE account = :account
    AND project = :project -- if project
    AND state = :state -- if state
    AND state NOT IN ('done', 'dropped') -- if only_open
    AND id = :number -- if number
    AND id > 0 AND id IN ( -- if died
        SELECT item FROM runs WHERE account = :account AND ending = 'died' -- if died
    ) -- if died
    AND (SELECT ending FROM runs WHERE item = items.id ORDER BY seq DESC LIMIT 1) = 'died' -- if died
    AND id < :before -- if before
    AND id > 0 AND id IN ( -- if first
        SELECT item + 0 FROM words -- if first
        WHERE account = :account AND word >= :first AND word < :first || 'g' -- if first
        AND item + 0 IN (SELECT item + 0 FROM words -- if first and second
            WHERE account = :account AND word >= :second AND word < :second || 'g') -- if first and second
        AND item + 0 IN (SELECT item + 0 FROM words -- if first and third
            WHERE account = :account AND word >= :third AND word < :third || 'g') -- if first and third
    ) -- if first
    AND NOT EXISTS (SELECT 1 FROM json_each(:words) WHERE ( -- if words
        SELECT 1 FROM words -- if words
        WHERE item = items.id AND word >= key AND word < key || 'g' LIMIT 1 -- if words
    ) IS NULL) -- if words
ORDER BY id DESC LIMIT :limit;

-- name: add_need
INSERT INTO needs (account, item, kind, actor, run, state, at, question)
VALUES (:account, :item, :kind, :actor, :run, 'open', :now, :question) RETURNING id;

-- name: needs_of
-- `state <> 'closed'` adds nothing to the meaning, but lets the partial index be used.
SELECT needs.*, runs.kind AS run_kind FROM needs LEFT JOIN runs ON runs.id = needs.run
WHERE needs.item = :item AND needs.state <> 'closed' AND needs.state = 'open' ORDER BY needs.id;

-- name: open_needs
SELECT item AS id, item, needs.id AS need, project, coalesce(title, line) AS title,
    kind, actor, at, question
FROM needs JOIN items ON items.id = item
WHERE needs.account = :account AND needs.state = 'open'
    AND project = :project -- if project
ORDER BY needs.id;

-- name: answer_need
UPDATE needs SET state = 'closed', answer = :answer, answered_by = :actor WHERE id = :id;

-- name: close_needs
UPDATE needs SET state = 'closed' WHERE item = :item AND state <> 'closed';

-- name: count_filed_thread
INSERT INTO filings (account, project, unheard) VALUES (:account, :project, 1)
ON CONFLICT (account, project) DO UPDATE SET unheard = filings.unheard + 1
RETURNING unheard;

-- name: filed_threads
SELECT unheard FROM filings WHERE account = :account AND project = :project;

-- name: forget_filed_threads
DELETE FROM filings WHERE account = :account AND project = :project;

-- name: add_words
-- Without the WHERE, SQLite would parse ON CONFLICT as the start of a join condition.
INSERT INTO words (account, item, word, lasting)
SELECT :account, :item, key, :lasting FROM json_each(:words) WHERE TRUE
ON CONFLICT (item, word) DO UPDATE SET lasting = TRUE WHERE excluded.lasting AND NOT words.lasting;

-- name: forget_passing_words
DELETE FROM words WHERE item = :item AND NOT lasting AND word IN (SELECT key FROM json_each(:words));

-- name: next_unindexed
SELECT item, indexed_to, (SELECT status FROM items WHERE id = item) AS status FROM unindexed
WHERE account = :account ORDER BY item LIMIT 1;

-- name: posts_to_index
SELECT id, text FROM events WHERE item = :item AND id > :after ORDER BY id LIMIT :limit;

-- name: indexed_to
UPDATE unindexed SET indexed_to = :event WHERE account = :account AND item = :item;

-- name: indexed_whole
DELETE FROM unindexed WHERE account = :account AND item = :item;

-- name: count_words
-- The rarest come first. Of those that reach `most`, a rarer one gets there at a later thread.
SELECT key AS word, (SELECT count(*) FROM (
    SELECT 1 FROM words WHERE account = :account AND word >= key AND word < key || 'g' LIMIT :most
) AS found) AS threads
FROM json_each(:words) ORDER BY threads
    , (SELECT item FROM words WHERE account = :account -- if rank
        AND word >= key AND word < key || 'g' ORDER BY word, item -- if rank
        LIMIT 1 OFFSET :most) DESC -- if rank
    , word;

-- name: add_event
INSERT INTO events (account, project, item, topic, type, actor, recipient, run, at, text)
VALUES (:account, :project, :item, :topic, :type, :actor, :recipient, :run, :now, :text)
RETURNING id;

-- name: events_of_thread
SELECT id, topic, type, actor, run, at, text,
    (SELECT state FROM messages WHERE event = events.id) AS message
FROM events WHERE item = :item AND type <> 'pushed'
    AND id < :before -- if before
ORDER BY id DESC LIMIT :limit;

-- name: events_after
SELECT id, topic, project, item, type, actor, run, at, text,
    (SELECT slug FROM changes WHERE changes.item = events.item) AS change
FROM events
WHERE account = :account AND id > :after
    AND project = :project -- if project
    AND actor <> :actor -- if actor
    AND (recipient = :actor OR topic IN (:items, :activities, :decisions))
ORDER BY id LIMIT :limit;

-- name: messages_after
SELECT id, topic, project, item, type, actor, run, at, text,
    (SELECT slug FROM changes WHERE changes.item = events.item) AS change
FROM events
WHERE account = :account AND recipient = :actor AND id > :after
    AND NOT EXISTS (SELECT 1 FROM messages WHERE event = events.id AND state = 'heard')
ORDER BY id LIMIT :limit;

-- name: latest_event
SELECT coalesce(max(id), 0) AS id FROM events WHERE account = :account;

-- name: first_event_of_open_threads
SELECT coalesce(min(id), 0) AS id FROM events WHERE item = (
    SELECT min(id) FROM items WHERE account = :account AND state NOT IN ('done', 'dropped')
        AND project = :project -- if project
);

-- name: mark_present
INSERT INTO presence (account, project, actor, host, seen_at, until)
VALUES (:account, :project, :actor, :host, :now, :until)
ON CONFLICT (account, project, actor) DO UPDATE SET host = :host, seen_at = :now, until = :until
    WHERE presence.until < :stale;

-- name: presence
SELECT project, actor, host, seen_at, until FROM presence WHERE account = :account;
