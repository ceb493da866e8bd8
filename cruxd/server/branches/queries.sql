-- name: save_merge
INSERT INTO merges (account, id, at, done, job) VALUES (:account, :id, :now, :done, :job)
ON CONFLICT (account, id) DO UPDATE SET done = :done, job = :job;

-- name: get_merge
SELECT job FROM merges WHERE account = :account AND id = :id;

-- name: open_merges
SELECT job FROM merges WHERE account = :account AND NOT done ORDER BY seq;

-- name: latest_merges
SELECT job FROM merges WHERE account = :account ORDER BY seq DESC LIMIT :limit;

-- name: forget_old_merges
DELETE FROM merges WHERE account = :account AND done AND seq < (
    SELECT seq FROM merges WHERE account = :account ORDER BY seq DESC LIMIT 1 OFFSET :keep
);
