-- name: add
INSERT INTO pushes (account, item, at, due_at, title, body)
VALUES (:account, :item, :now, :now, :title, :body);

-- name: unsent
SELECT * FROM pushes WHERE account = :account AND due_at IS NOT NULL ORDER BY due_at, id LIMIT 8;

-- name: tried
UPDATE pushes SET attempts = attempts + 1, reached = :reached, due_at = :due_at WHERE id = :id;
