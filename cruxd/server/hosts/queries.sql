-- name: get_host
SELECT * FROM hosts WHERE account = :account AND id = :id;

-- name: all_hosts
SELECT * FROM hosts WHERE account = :account ORDER BY name;

-- name: host_seen
INSERT INTO hosts (account, id, name, seen_at, offer) VALUES (:account, :id, :name, :now, :offer)
ON CONFLICT (account, id) DO UPDATE
    SET name = :name, seen_at = :now, offer = coalesce(:offer, hosts.offer)
RETURNING *;

-- name: save_host
UPDATE hosts SET turn = :turn, gate = :gate WHERE account = :account AND id = :id;

-- name: forget_host
DELETE FROM hosts WHERE account = :account AND id = :id;

-- name: withdraw_offers
DELETE FROM offers WHERE account = :account AND host = :host;

-- name: add_offer
INSERT INTO offers (account, host, project, checkout, plain)
VALUES (:account, :host, :project, :checkout, :plain);

-- name: load_by_host
SELECT host, count(*) AS runs, count(*) FILTER (WHERE kind <> 'lead') AS workers FROM runs
WHERE account = :account AND held GROUP BY host;

-- name: get_errand
SELECT * FROM errands WHERE account = :account AND id = :id;

-- name: add_errand
INSERT INTO errands (id, account, host, task, expires_at, details)
VALUES (:id, :account, :host, :task, :expires_at, :details);

-- name: errands_of_host
SELECT * FROM errands
WHERE account = :account AND host = :host AND reply IS NULL AND expires_at > :now;

-- name: answer_errand
UPDATE errands SET reply = :reply WHERE account = :account AND id = :id AND reply IS NULL
RETURNING *;

-- name: forget_errand
DELETE FROM errands WHERE account = :account AND id = :id;

-- name: forget_expired_errands
DELETE FROM errands WHERE account = :account AND expires_at < :before;

-- name: renew_errand
UPDATE errands SET expires_at = :expires_at WHERE account = :account AND id = :id;
