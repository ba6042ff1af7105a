SELECT id, name, updated_at
FROM products
WHERE updated_at > :sql_last_value
  AND updated_at < datetime('now', '-1 minute')
ORDER BY updated_at
