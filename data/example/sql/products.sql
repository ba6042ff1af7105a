SELECT id, name, updated_at FROM products
