"""Simulated inputs at real size. Each function returns how many faults it planted."""

import json
import random
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

from tests.support.search import fill

PIPELINES = 100
TRACE = "\n".join(
    f"\tat org.jruby.ir.interpreter.InterpreterEngine.step{n}(InterpreterEngine.java:{n})" for n in range(25)
)


def write_log(path, size, clock_mode=False):
    """100 pipelines poll each minute, and fail after an hour without an edit. Some lines are other chatter."""
    chance, failures = random.Random(1), 0
    now = datetime(2026, 1, 5, tzinfo=UTC)
    watermarks, used = [f"{now:%F %T}"] * PIPELINES, [now] * PIPELINES
    ids = [f"{chance.getrandbits(256):064x}" for _ in range(PIPELINES)]
    with path.open("w") as file:
        while file.tell() < size:
            now += timedelta(minutes=1)
            minute, edited, lines = f"{now:%FT%H:%M}:00", f"{now - timedelta(seconds=20):%F %T}", []
            for n in range(PIPELINES):
                head = f"[{minute},{100 + n * 5}]"
                lines.append(
                    f"{head}[INFO ][logstash.inputs.jdbc     ][shop{n}][{ids[n]}] (0.00{chance.randint(1000, 9999)}s) "
                    f"SELECT id, name, updated_at FROM products WHERE updated_at > '{watermarks[n]}' ORDER BY "
                    "updated_at\n"
                )
                if clock_mode:
                    watermarks[n] = f"{now:%F %T}"
                if chance.random() < 0.035:
                    lines.append(f"{head}[INFO ][logstash.outputs.elasticsearch][shop{n}] Flushed {n} events\n")
                if chance.random() < 0.035:
                    if now - used[n] > timedelta(hours=1):
                        failures += 1
                        lines.append(
                            f"{head}[WARN "
                            f"][logstash.pluginmixins.jdbcstreaming.normalstatementhandler][shop{n}][lookup] "
                            f"Exception when executing JDBC query {{:parameters=>{{:id=>{failures}}}, :exception=>"
                            f"#<Sequel::DatabaseDisconnectError: (conn={failures}) Connection reset by "
                            f"peer>}}\n{TRACE}\n"
                        )
                    used[n], watermarks[n] = now, watermarks[n] if clock_mode else edited
            file.write("".join(lines))
    return failures


def write_access_log(path, lines, seed):
    """Four workers serve busy spells, and fail after 350 s unused. A health check comes every 10 s."""
    chance, failures = random.Random(seed), 0
    now, checked, used = 1_767_571_200.0, 0, [1_767_571_200.0] * 4
    pages = ("/products/", "/orders/", "/api/v1/stock/", "/search?q=", "/static/app.js?v=")
    browser = "Mozilla/5.0 (X11; Linux x86_64) Gecko/20100101 Firefox/128.0"
    second, stamp = 0, ""
    with path.open("w") as file:
        for _ in range(lines):
            page, agent, status = f"{chance.choice(pages)}{chance.randrange(99999)}", browser, 200
            if now - checked > 10:
                checked = checked + 10 if checked else now
                moment, page, agent = checked, "/healthz", "kube-probe/1.30"
            else:
                moment, worker = now, chance.randrange(4)
                if not page.startswith("/static"):
                    status, used[worker] = 500 if now - used[worker] > 350 else 200, now
                now += chance.uniform(30, 900) if chance.random() < 0.0002 else chance.expovariate(4)
            if int(moment) != second:
                second, stamp = int(moment), f"{datetime.fromtimestamp(int(moment), UTC):%d/%b/%Y:%T %z}"
            failures += status == 500
            visitor, size = f"192.0.2.{chance.randrange(255)}", chance.randrange(9999)
            file.write(f'{visitor} - - [{stamp}] "GET {page} HTTP/1.1" {status} {size} "-" "{agent}"\n')
    return failures


def write_outage(path, attempts):
    """Four hosts serve two requests a second, and the middle tenth of them all fail."""
    chance, now = random.Random(1), 1_767_571_200.0
    with path.open("w") as file:
        file.write("time,host,status\n")
        for number in range(attempts):
            now += chance.expovariate(2)
            status = 503 if 0.45 <= number / attempts < 0.55 else 200
            file.write(f"{datetime.fromtimestamp(now, UTC):%FT%T.%f}Z,web-{chance.randrange(4)},{status}\n")
    return attempts // 10


def load_rows(server, rows):
    columns = "id, name, sku, price, stock, weight, active, note, created_at, updated_at"
    server.run(
        "CREATE DATABASE wide",
        "USE wide",
        "CREATE TABLE items (id INT PRIMARY KEY, name VARCHAR(80), sku VARCHAR(20), price DECIMAL(10, 2), stock INT, "
        "weight DOUBLE, active TINYINT, note VARCHAR(40), created_at DATETIME, updated_at DATETIME)",
        "INSERT INTO items SELECT seq, CONCAT('Cadeira de pão ', seq), CONCAT('SKU-', seq), seq % 99991 / 100, seq % "
        "50, "
        "seq % 977 / 8, seq % 2, IF(seq % 3, NULL, MD5(seq)), '2025-01-01' + INTERVAL seq SECOND, "
        f"'2026-01-01' + INTERVAL seq SECOND FROM seq_1_to_{rows}",
        f"CREATE VIEW old_rows AS SELECT {columns} FROM items",
        f"CREATE VIEW new_rows AS SELECT {columns.replace('stock', 'stock + (id % 10000 = 0) AS stock')} FROM items",
    )
    return rows // 10_000


def load_postgres_rows(server, rows):
    columns = "id, name, sku, price, stock, weight, active, note, created_at, updated_at"
    changed = columns.replace("stock", "stock + (id % 10000 = 0)::int AS stock")
    server.run(
        "CREATE TABLE items (id int PRIMARY KEY, name varchar(80), sku varchar(20), price numeric(10, 2), stock int, "
        "weight float8, active boolean, note varchar(40), created_at timestamp, updated_at timestamptz)",
        "INSERT INTO items SELECT n, 'Cadeira de pão ' || n, 'SKU-' || n, n % 99991 / 100.0, n % 50, n % 977 / 8.0, "
        "n % 2 = 1, CASE WHEN n % 3 = 0 THEN md5(n::text) END, timestamp '2025-01-01' + n * INTERVAL '1 s', "
        f"timestamp '2026-01-01' + n * INTERVAL '1 s' FROM generate_series(1, {rows}) n",
        "VACUUM ANALYZE items",
        f"CREATE VIEW old_rows AS SELECT {columns} FROM items",
        f"CREATE VIEW new_rows AS SELECT {changed} FROM items",
    )
    return rows // 10_000


PIPELINE = """
input {
  jdbc {
    jdbc_connection_string => "jdbc:mariadb://db.example/shop"
    use_column_value => true tracking_column => "updated_at" tracking_column_type => "timestamp"
    statement => "SELECT id, name AS title, description, updated_at FROM products
                  WHERE updated_at > :sql_last_value ORDER BY updated_at LIMIT 5000"
  }
}
filter {
  jdbc_streaming {
    jdbc_connection_string => "jdbc:mariadb://db.example/shop"
    statement => "SELECT sku, price, stock FROM variants WHERE product_id = :id"
    parameters => { "id" => "id" }
    target => "variants"
  }
  if "_jdbcstreamingfailure" in [tags] { drop {} }
  mutate { rename => { "title" => "name" } }
}
output { elasticsearch { hosts => ["HOST"] index => "INDEX" document_id => "%{id}" } }
"""


def load_catalogue(server, index, products, one_damaged_in=2000):
    server.run(
        "CREATE DATABASE shop",
        "USE shop",
        "CREATE TABLE products (id INT PRIMARY KEY, name VARCHAR(80), description VARCHAR(300), "
        "updated_at DATETIME, KEY (updated_at))",
        "CREATE TABLE variants (product_id INT, sku VARCHAR(20), price DECIMAL(10, 2), stock INT, KEY (product_id))",
        "INSERT INTO products SELECT seq, CONCAT('Cadeira de pão ', seq), REPEAT('A sturdy chair. ', 15), "
        f"'2026-01-01' + INTERVAL seq SECOND FROM seq_1_to_{products}",
        "INSERT INTO variants SELECT id, CONCAT('SKU-', id, '-', seq), id % 9973 / 10, seq FROM products, seq_1_to_3",
    )

    fill(index, ((key, _document(key, one_damaged_in)) for key in range(1, products + 1)))
    return products // one_damaged_in


def edit_time(key):
    return datetime(2026, 1, 1) + timedelta(seconds=key)


def _document(key, one_damaged_in):
    """Of the damaged products, half have lost their variants, and half have an old price."""
    time = f"{edit_time(key):%FT%T}.000Z"
    variants = [{"sku": f"SKU-{key}-{n}", "price": key % 9973 / 10, "stock": n} for n in (1, 2, 3)]
    if key % one_damaged_in == 0:
        variants = [{}] if key // one_damaged_in % 2 else [one | {"price": 1000} for one in variants]
    fields = {"id": key, "name": f"Cadeira de pão {key}", "description": "A sturdy chair. " * 15}
    return fields | {"updated_at": time, "@timestamp": time, "variants": variants}


def write_sqlite_catalogue(folder, products):
    """The same catalogue as an SQLite file, with a dump of its index."""
    with closing(sqlite3.connect(folder / "shop.db")) as database:
        database.executescript(f"""
            CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT, description TEXT, updated_at TEXT);
            CREATE TABLE variants (product_id INTEGER, sku TEXT, price REAL, stock INTEGER);
            WITH RECURSIVE keys(id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM keys WHERE id < {products})
            INSERT INTO products SELECT id, 'Cadeira de pão ' || id, '{"A sturdy chair. " * 15}',
                datetime('2026-01-01', id || ' seconds') FROM keys;
            INSERT INTO variants SELECT p.id, 'SKU-' || p.id || '-' || value, p.id % 9973 / 10.0, value
                FROM products p, json_each('[1, 2, 3]');
            CREATE INDEX by_product ON variants (product_id);
        """)
    with (folder / "products.ndjson").open("w") as file:
        for key in range(1, products + 1):
            print(json.dumps({"_index": "products", "_id": str(key), "_source": _document(key, 2000)}), file=file)
    return products // 2000


def write_tables(folder, rows, seed):
    """Two CSV files of the same rows, of which one in 10,000 differs."""
    for name in ("old", "new"):
        chance = random.Random(seed)
        with (folder / f"{name}.csv").open("w") as file:
            file.write("id,name,sku,price,stock,weight,active,note,created_at,updated_at\n")
            for key in range(1, rows + 1):
                stock, time = chance.randrange(50) + (name == "new" and key % 10_000 == 0), 1_735_689_600 + key
                note, at = f"{chance.getrandbits(64):x}" * (key % 3 == 0), f"{datetime.fromtimestamp(time, UTC):%F %T}"
                price, weight = chance.randrange(99999) / 100, chance.randrange(977) / 8
                file.write(
                    f"{key},Cadeira de pão {key},SKU-{key},{price:.2f},{stock},{weight},{key % 2},{note},{at},{at}\n"
                )
    return rows // 10_000


def write_project(folder, files, seed):
    """A large project, in which one file in 1,000 makes a pool with no guard."""
    chance = random.Random(seed)
    parts = {
        "py": "def step_{n}(order):\n    total = sum(line.price for line in order.lines)\n    return total * {n}\n\n\n",
        "js": "export function step{n}(order) {{\n  return order.lines.map((line) => line.price * {n});\n}}\n",
        "java": "  public int step{n}(Order order) {{\n    return order.total() * {n};\n  }}\n",
        "yml": "step_{n}:\n  title: Step {n}\n  needs: [build, test]\n  options:\n    retries: 3\n",
        "md": "Step {n} adds up the lines of an order, and then applies the discount.\n\n",
    }
    for number in range(files):
        kind = chance.choices(list(parts), (4, 3, 1, 2, 1))[0]
        path = folder / f"app{number % 40}" / f"part{number % 7}" / f"file{number}.{kind}"
        text = "".join(parts[kind].format(n=n) for n in range(chance.randint(5, 80)))
        if number % 1000 == 0:
            path, text = (
                path.with_suffix(".py"),
                f'from sqlalchemy import create_engine\nengine = create_engine("mysql://db/a{number}")\n',
            )
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return -(-files // 1000)
