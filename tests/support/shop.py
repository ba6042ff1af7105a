"""A small shop in a real MariaDB, and pipelines for it."""

from tests.support.running import write

TABLES = (
    "CREATE TABLE brands (id INT PRIMARY KEY, label VARCHAR(20))",
    "INSERT INTO brands VALUES (0, 'Aurora'), (1, 'Duna')",
    "CREATE TABLE products (id INT PRIMARY KEY, name VARCHAR(40), brand_id INT, active TINYINT(1), updated_at DATETIME)",
    "INSERT INTO products SELECT seq, CONCAT('Lamp ', seq), seq % 2, 1, '2026-01-01' + INTERVAL seq HOUR FROM seq_1_to_40",
    "CREATE TABLE variants (product_id INT, sku VARCHAR(20), price DECIMAL(10, 2), updated_at DATETIME, KEY (product_id))",
    "INSERT INTO variants SELECT id, CONCAT(id, '-', seq), id + seq / 10, updated_at FROM products, seq_1_to_2",
)
BY_COLUMN = 'use_column_value => true\n    tracking_column => "updated_at"\n    tracking_column_type => "timestamp"'
URL = "jdbc:mariadb://db.example/shop"


def poller(statement, settings=BY_COLUMN, url=URL):
    return f"""  jdbc {{
    jdbc_connection_string => "{url}"
    jdbc_user => "sync"
    schedule => "* * * * *"  # every minute
    {settings}
    statement => "{statement}"
  }}
"""


def lookup(statement="SELECT sku, price FROM variants WHERE product_id = :id", url=URL, field="id"):
    return f"""  jdbc_streaming {{
    jdbc_connection_string => "{url}"
    statement => "{statement}"
    parameters => {{ "id" => "{field}" }}
    target => "variants"
  }}
"""


def pipeline(folder, inputs, filters="", output='index => "products" document_id => "%{id}"'):
    text = f"# The shop.\ninput {{\n{inputs}}}\nfilter {{\n{filters}}}\noutput {{\n  elasticsearch {{ {output} }}\n}}\n"
    return write(folder / "shop.conf", text)


def document(key, **changes):
    """As the pipeline with the plain lookup leaves it."""
    time = f"2026-01-{1 + key // 24:02}T{key % 24:02}:00:00.000Z"
    variants = [{"sku": f"{key}-{number}", "price": round(key + number / 10, 2)} for number in (1, 2)]
    return {"id": key, "name": f"Lamp {key}", "updated_at": time, "@timestamp": time, "variants": variants} | changes
