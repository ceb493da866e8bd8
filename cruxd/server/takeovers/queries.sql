-- name: add_takeover
INSERT INTO takeovers (item, account, errand, actor) VALUES (:item, :account, :errand, :actor);

-- name: takeover_errand
SELECT errand FROM takeovers WHERE item = :item;

-- name: end_takeover
DELETE FROM takeovers WHERE item = :item AND errand = :errand RETURNING actor;

-- name: set_total_cost
UPDATE runs SET total_cost_usd = :total WHERE id = :id;
