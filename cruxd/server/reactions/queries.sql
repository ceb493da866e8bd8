-- name: follow_thread
INSERT INTO followers (item, reactor) VALUES (:item, :reactor) ON CONFLICT DO NOTHING;

-- name: add_reactions
INSERT INTO reactions (account, reactor, item, run)
SELECT runs.account, reactor, runs.item, runs.id
FROM runs JOIN followers ON followers.item = runs.item WHERE runs.id = :run
RETURNING reactor;

-- name: due_reactions
SELECT id, item FROM reactions WHERE account = :account AND reactor = :reactor
    AND item = :item -- if item
ORDER BY id;

-- name: take_reaction
DELETE FROM reactions WHERE id = :id RETURNING run;
