-- name: get
SELECT reply FROM errands WHERE account = :account AND id = :id;

-- name: add
INSERT INTO errands (id, account, host, task, expires_at, details)
VALUES (:id, :account, :host, :task, :expires_at, :details);

-- name: of_host
SELECT id, task, details FROM errands
WHERE account = :account AND host = :host AND reply IS NULL AND expires_at > :now;

-- name: answer
UPDATE errands SET reply = :reply WHERE account = :account AND id = :id AND reply IS NULL;

-- name: forget
DELETE FROM errands WHERE account = :account AND id = :id;

-- name: forget_expired
DELETE FROM errands WHERE account = :account AND expires_at < :before;

-- name: unanswered
SELECT host, task, details FROM errands WHERE account = :account AND id = :id AND reply IS NULL;

-- name: renew
UPDATE errands SET expires_at = :expires_at WHERE account = :account AND id = :id;
