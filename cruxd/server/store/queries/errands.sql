-- name: unanswered
SELECT host, task, details FROM errands WHERE account = :account AND id = :id AND reply IS NULL;

-- name: renew
UPDATE errands SET expires_at = :expires_at WHERE account = :account AND id = :id;
