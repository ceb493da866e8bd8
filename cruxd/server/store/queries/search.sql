-- name: add
-- Without the WHERE, SQLite would take the ON for a join's.
INSERT INTO words (account, item, word) SELECT :account, :item, key FROM json_each(:words) WHERE TRUE
ON CONFLICT DO NOTHING;

-- name: forget_others
DELETE FROM words WHERE item = :item AND word NOT IN (SELECT key FROM json_each(:words));

-- name: rare
SELECT key FROM json_each(:words) WHERE (
    SELECT 1 FROM words WHERE account = :account AND word >= key AND word < key || 'g'
    LIMIT 1 OFFSET :few
) IS NULL ORDER BY length(key) DESC LIMIT 1;
