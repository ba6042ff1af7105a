SELECT id, name, updated_at
FROM products
WHERE updated_at > :sql_last_value
ORDER BY updated_at
