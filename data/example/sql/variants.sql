SELECT product_id, sku, price, stock FROM variants
