-- name: add_sibling
INSERT INTO siblings (item, eldest) VALUES (:item, :eldest);

-- name: siblings_among
SELECT own.item, other.item AS sibling
FROM json_each(:items) CROSS JOIN siblings own CROSS JOIN siblings other
WHERE own.item = CAST(key AS BIGINT) AND other.eldest = own.eldest AND other.item <> own.item
ORDER BY 1, 2;
