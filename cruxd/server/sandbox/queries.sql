-- name: allowance_of
SELECT allowance FROM allowances WHERE item = :item;

-- name: set_allowance
INSERT INTO allowances (item, account, allowance) VALUES (:item, :account, :allowance)
ON CONFLICT (item) DO UPDATE SET allowance = excluded.allowance;

-- name: last_ended_editor
SELECT * FROM runs WHERE item = :item AND kind IN ('worker', 'crew') AND state = 'ended'
ORDER BY seq DESC LIMIT 1;
