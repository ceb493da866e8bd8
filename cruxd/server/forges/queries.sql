-- name: get_pull
SELECT * FROM pulls WHERE account = :account AND item = :item;

-- name: live_pulls
SELECT pulls.*, items.state IN ('done', 'dropped') OR items.project <> pulls.project AS abandoned
FROM pulls JOIN items ON items.id = pulls.item
WHERE pulls.account = :account AND live ORDER BY item;

-- name: save_pull
INSERT INTO pulls (item, account, project, host, live, record)
VALUES (:item, :account, :project, :host, :live, :record)
ON CONFLICT (item) DO UPDATE SET project = :project, host = :host, live = :live, record = :record;

-- name: latest_reports
SELECT id AS run, resume_run IS NULL AS began, substr(report, 1, 60000) AS report FROM runs
WHERE item = :item AND kind = 'worker' AND ending = 'reported' AND report IS NOT NULL
ORDER BY seq DESC LIMIT 30;

-- name: latest_reading
SELECT * FROM issues WHERE account = :account AND url = :url ORDER BY id DESC LIMIT 1;

-- name: reading_of_thread
SELECT * FROM issues WHERE item = :item;

-- name: forget_refused_readings
DELETE FROM issues WHERE account = :account AND url = :url AND item IS NULL;

-- name: add_reading
INSERT INTO issues (account, url, number, stamp, status, item, project, run, errand)
VALUES (:account, :url, :number, :stamp, :status, :item, :project, :run, :errand);

-- name: all_polls
SELECT * FROM forge_polls WHERE account = :account;

-- name: get_poll
SELECT * FROM forge_polls WHERE account = :account AND host = :host AND project = :project;

-- name: save_poll
INSERT INTO forge_polls (account, host, project, due_at, errand, trouble, alerted)
VALUES (:account, :host, :project, :due_at, :errand, :trouble, :alerted)
ON CONFLICT (account, host, project) DO UPDATE
    SET due_at = :due_at, errand = :errand, trouble = :trouble, alerted = :alerted;

-- name: forget_poll
DELETE FROM forge_polls WHERE account = :account AND host = :host AND project = :project;
