-- name: add_project
INSERT INTO projects (account, slug) VALUES (:account, :slug) ON CONFLICT DO NOTHING;

-- name: projects
SELECT slug, (
    SELECT count(*) FROM items
    WHERE account = :account AND project = slug AND state NOT IN ('done', 'dropped')
) AS open
FROM projects WHERE account = :account ORDER BY slug;

-- name: slugs
SELECT slug FROM projects WHERE account = :account ORDER BY slug;

-- name: add
INSERT INTO items (account, project, state, title, line, filed, created_at, updated_at, text)
VALUES (:account, :project, :state, :title, :line, :filed, :now, :now, :text) RETURNING *;

-- name: get
SELECT *,
    (SELECT id FROM runs WHERE item = items.id AND state <> 'ended') AS run,
    (SELECT count(*) FROM needs
        WHERE item = items.id AND state <> 'closed' AND state = 'open') AS open_needs,
    (SELECT count(*) FROM needs
        WHERE item = items.id AND state <> 'closed' AND state = 'resuming') AS answers_due,
    (SELECT count(*) FROM runs WHERE after_item = items.id) AS dependants,
    (SELECT slug FROM changes WHERE item = items.id) AS change
FROM items WHERE id = :id AND account = :account;

-- name: save
UPDATE items SET project = :project, state = :state, title = :title, status = :status,
    filed = :filed, spawns = :spawns, host = :host, workdir = :workdir, branch = :branch,
    base = :base, merged = :merged, updated_at = :now
WHERE id = :id;

-- name: list
SELECT id, project, state, title, status, line AS text, branch, created_at, updated_at FROM items
WHERE account = :account
    AND project = :project -- if project
    AND state = :state -- if state
    AND state NOT IN ('done', 'dropped') -- if only_open
    AND id < :before -- if before
    AND lower(coalesce(title, '') || ' ' || text) LIKE lower(:pattern) ESCAPE '!' -- if pattern
ORDER BY id DESC LIMIT :limit;

-- name: add_need
INSERT INTO needs (account, item, kind, actor, run, state, at, question)
VALUES (:account, :item, :kind, :actor, :run, 'open', :now, :question) RETURNING id;

-- name: needs_of
SELECT needs.*, runs.kind AS run_kind FROM needs LEFT JOIN runs ON runs.id = needs.run
WHERE needs.item = :item AND needs.state <> 'closed' AND needs.state = :state ORDER BY needs.id;

-- name: open_needs
SELECT item AS id, item, needs.id AS need, project, coalesce(title, line) AS title,
    kind, actor, at, question
FROM needs JOIN items ON items.id = item
WHERE needs.account = :account AND needs.state = 'open'
    AND project = :project -- if project
ORDER BY needs.id;

-- name: answer_need
UPDATE needs SET state = :state, answer = :answer, answered_by = :actor WHERE id = :id;

-- name: close_needs
UPDATE needs SET state = 'closed' WHERE item = :item AND state <> 'closed'
    AND state = :state -- if state
;
