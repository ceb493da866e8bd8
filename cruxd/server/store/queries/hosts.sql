-- name: get
SELECT * FROM hosts WHERE account = :account AND id = :id;

-- name: all
SELECT * FROM hosts WHERE account = :account ORDER BY name;

-- name: seen
INSERT INTO hosts (account, id, name, seen_at, offer) VALUES (:account, :id, :name, :now, :offer)
ON CONFLICT (account, id) DO UPDATE
    SET name = :name, seen_at = :now, offer = coalesce(:offer, hosts.offer)
RETURNING *;

-- name: save
UPDATE hosts SET turn = :turn, gate = :gate WHERE account = :account AND id = :id;

-- name: forget
DELETE FROM hosts WHERE account = :account AND id = :id;

-- name: withdraw_offers
DELETE FROM offers WHERE account = :account AND host = :host;

-- name: offer
INSERT INTO offers (account, host, project, checkout) VALUES (:account, :host, :project, :checkout);

-- name: load
SELECT host, count(*) AS runs, count(*) FILTER (WHERE kind <> 'lead') AS workers FROM runs
WHERE account = :account AND held GROUP BY host;
