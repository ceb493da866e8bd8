-- name: add_change
INSERT INTO changes (item, account, slug, live, role, ready, progress_at, gates, tasks)
VALUES (:item, :account, :slug, TRUE, :role, :ready, :now, :gates, :tasks);

-- name: select_changes
SELECT changes.*, items.project, coalesce(items.title, items.line) AS title, items.host,
    items.branch, items.workdir, items.base,
    claims.agent, claimed_at, heartbeat_at, acknowledged, turns, looping, told,
    (SELECT id FROM runs WHERE runs.item = changes.item AND state <> 'ended') AS run,
    EXISTS (
        SELECT 1 FROM needs WHERE needs.item = changes.item AND state <> 'closed' AND state = 'open'
    ) AS blocked
FROM changes
JOIN items ON items.id = changes.item
LEFT JOIN claims ON claims.item = changes.item
WHERE changes.account = :account
    AND live -- if live
    AND changes.item = :item -- if item
    AND slug = :slug -- if slug
ORDER BY changes.item;

-- name: edit_change
UPDATE changes SET role = :role, ready = :ready, gates = :gates, tasks = :tasks WHERE item = :item;

-- name: set_holder
UPDATE changes SET held_by_owner = :owner WHERE item = :item;

-- name: owners_hold
SELECT item FROM changes WHERE item = :item AND held_by_owner AND NOT ready;

-- name: set_live
UPDATE changes SET live = :live WHERE item = :item;

-- name: advance_change
UPDATE changes SET progress = progress + 1, progress_at = :now, trouble = NULL WHERE item = :item;

-- name: touch_change
UPDATE changes SET look_due = look_asked + 1, touched_at = :now WHERE item = :item;

-- name: ask_look
UPDATE changes SET look_asked = look_asked + 1, looked_at = :now WHERE item = :item
RETURNING look_asked;

-- name: take_look
UPDATE changes SET look_seen = :look, head = :head, has_worktree = :has_worktree,
    unsaved = :unsaved
WHERE item = :item AND look_seen < :look RETURNING item;

-- name: set_trouble
UPDATE changes SET trouble = :trouble WHERE item = :item;

-- name: select_evidence
SELECT evidence.item, record FROM changes JOIN evidence ON evidence.item = changes.item
WHERE account = :account
    AND live -- if live
    AND changes.item = :item -- if item
    AND slug = :slug -- if slug
ORDER BY evidence.id;

-- name: add_claim
INSERT INTO claims (item, account, agent, claimed_at, heartbeat_at, acknowledged, turns, looping, told)
VALUES (:item, :account, :agent, :now, :now, FALSE, 0, TRUE, 0)
ON CONFLICT (item) DO UPDATE SET claimed_at = :now, heartbeat_at = :now, turns = 0, looping = TRUE;

-- name: release_claim
DELETE FROM claims WHERE item = :item;

-- name: claim_heartbeat
UPDATE claims SET heartbeat_at = :now, acknowledged = TRUE, turns = turns + :turns
WHERE item = :item;

-- name: stop_loop
UPDATE claims SET looping = FALSE WHERE item = :item;

-- name: mark_told
UPDATE claims SET told = (SELECT progress FROM changes WHERE item = :item)
WHERE item = :item AND agent = :agent;

-- name: roster
SELECT agents.*, changes.slug AS claim,
    (SELECT id FROM runs
        WHERE account = :account AND actor = name AND state <> 'ended' AND kind IN ('lead', 'crew')
    ) AS run,
    EXISTS (
        SELECT 1 FROM events WHERE account = :account AND recipient = name AND id > inbox_at
    ) AS mail
FROM agents
LEFT JOIN claims ON claims.account = :account AND claims.agent = name
LEFT JOIN changes ON changes.item = claims.item
WHERE agents.account = :account ORDER BY name;

-- name: all_grants
SELECT * FROM grants WHERE account = :account ORDER BY project;

-- name: give_grant
INSERT INTO grants (account, project, lead, spawn, granted_at, until)
VALUES (:account, :project, :lead, :spawn, :now, :until)
ON CONFLICT (account, project) DO UPDATE
    SET lead = :lead, spawn = :spawn, granted_at = :now, until = :until;

-- name: revoke_grant
UPDATE grants SET until = :now WHERE account = :account AND project = :project;

-- name: ledger_entry
SELECT item FROM coordinator_ledger WHERE account = :account AND key = :key;

-- name: add_ledger_entry
INSERT INTO coordinator_ledger (account, key, item, at, action, rule, outcome)
VALUES (:account, :key, :item, :now, :action, :rule, :outcome) ON CONFLICT DO NOTHING;

-- name: live_ledger
SELECT key, at FROM coordinator_ledger
WHERE item IN (SELECT item FROM changes WHERE account = :account AND live);

-- name: ledger_of
SELECT key, at, action, rule, outcome FROM coordinator_ledger WHERE item = :item ORDER BY at, key;

-- name: withdraw_needs
UPDATE needs SET state = 'closed'
WHERE item = :item AND state <> 'closed' AND actor = :actor AND run IS NULL RETURNING id;
