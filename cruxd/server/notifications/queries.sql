-- name: add_notification
INSERT INTO pushes (account, item, at, due_at, title, body)
VALUES (:account, :item, :now, :now, :title, :body);

-- name: newest_unsent
SELECT coalesce(max(id), 0) AS id FROM pushes WHERE account = :account AND due_at IS NOT NULL;

-- name: next_for_target
-- The least tried notification goes first, so that one which a target refuses delays no other.
SELECT id, item, title, body, reached, min(id) OVER () AS oldest FROM pushes
WHERE account = :account AND due_at IS NOT NULL AND reached NOT LIKE :target
ORDER BY attempts, id LIMIT 1;

-- name: count_failure
UPDATE pushes SET attempts = attempts + 1 WHERE id = :id;

-- name: targets_reached
SELECT reached FROM pushes WHERE id = :id;

-- name: set_targets_reached
UPDATE pushes SET reached = :reached WHERE id = :id;

-- name: settle_notifications
UPDATE pushes SET due_at = NULL WHERE account = :account AND due_at IS NOT NULL AND id < :before;
