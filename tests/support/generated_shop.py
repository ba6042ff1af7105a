"""A random shop on a real database and a real index, with a copier that shares no code with idlegap."""

import json
import random
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from tests.support.search import request

FAILURE = {"variants": [{}], "tags": ["_jdbcstreamingfailure", "_jdbcstreamingdefaultsused"]}
# A column that the pipeline filters on: its name, its type, the value that is copied, and another one.
FILTERS = [
    ("active", "INT", 1, 0),
    ("publisher_id", "INT", 1, 2),
    ("state_id", "INT", 3, 5),
    ("delivery_zone", "INT", 7, 0),
    ("status", "VARCHAR(20)", "'live'", "'offer'"),
    ("status", "VARCHAR(20)", "'active'", "'archived'"),
    ("x9", "INT", 0, 1),
]


@dataclass(frozen=True)
class Design:
    """What kind of shop it is, and what is out of the ordinary in it."""

    table: str
    key: str
    edited: str
    price: str
    filter: tuple
    route: str  # how the audit learns what the index should hold
    read_from: str
    id_prefix: str
    languages: tuple
    size: int
    copies_its_edit_time: bool
    is_routed: bool
    says_the_word: bool  # the user gives only_writer and gone_when, where they are true
    second_pipeline: bool  # copies the rows that the filter leaves out
    second_table: bool
    blog_posts: bool
    enriched: bool  # another job adds fields
    older_database: bool
    lost_variants: bool
    trigger: bool
    limit: int | None
    edits_meanwhile: bool

    @classmethod
    def random(cls, chance):
        route = chance.choice(["pipeline", "pipeline", "products", "expected"])
        oddities = ("second_pipeline", "second_table", "blog_posts", "enriched", "older_database", "lost_variants")
        return cls(
            table=chance.choice(["products", "items", "livros"]),
            key=chance.choice(["id", "item_no", "codigo"]),
            edited=chance.choice(["updated_at", "modified", "atualizado_em"]),
            price=chance.choice(["price", "preco", "unit_price"]),
            filter=chance.choice(FILTERS),
            route=route,
            read_from=chance.choice(["live", "live", "live", "snapshot", "dump"]),
            id_prefix=chance.choice(["", "", "p-"]),
            languages=chance.choice([("",), ("",), ("_en", "_pt")]) if route != "products" else ("",),
            size=chance.randint(30, 120),
            copies_its_edit_time=chance.random() < 0.7,
            is_routed=chance.random() < 0.2,
            says_the_word=chance.random() < 0.8,
            trigger=chance.random() < 0.15,
            limit=chance.choice([None] * 5 + [2, 500]),
            edits_meanwhile=chance.random() < 0.4,
            **{name: chance.random() < 0.15 for name in oddities},
        )


def _text(moment):
    return f"{moment:%Y-%m-%d %H:%M:%S}"


def _instant(value):
    return f"{datetime.fromisoformat(str(value)):%Y-%m-%dT%H:%M:%S}.000Z"


class Shop:
    """`sql` runs one statement, and returns its rows. `engine` is mysql, postgres or sqlite."""

    def __init__(self, seed, engine, sql, index):
        self.chance, self.engine, self.sql, self.index = random.Random(seed), engine, sql, index
        self.design = Design.random(self.chance)
        self.time = datetime.now(UTC).replace(microsecond=0) - timedelta(days=60)
        self.watermark, self.pending = "1970-01-01 00:00:00", []
        request(
            "PUT", index, {"settings": {"number_of_shards": 2, "number_of_replicas": 0}, "mappings": {"dynamic": False}}
        )
        self._create_tables()

    def _create_tables(self):
        design, time_type = self.design, {"mysql": "DATETIME", "postgres": "TIMESTAMP", "sqlite": "TEXT"}[self.engine]
        column, kind, _, _ = design.filter
        restamped = "ON UPDATE CURRENT_TIMESTAMP" if self.engine == "mysql" else ""
        self.sql(
            f"CREATE TABLE {design.table} ({design.key} INT PRIMARY KEY, name TEXT, {column} {kind}, approved INT, "
            f"published_at {time_type} {restamped}, {design.edited} {time_type})"
        )
        self.sql(f"CREATE TABLE variants (product_id INT, sku VARCHAR(20), {design.price} INT)")
        self.sql("CREATE TABLE languages (lang VARCHAR(5))")
        self.sql("INSERT INTO languages VALUES " + ", ".join(f"('{one}')" for one in design.languages))

    def add_trigger(self):
        """It sends each edited product back for approval."""
        table, key = self.design.table, self.design.key
        if self.engine == "postgres":
            self.sql(
                "CREATE FUNCTION f() RETURNS trigger AS 'BEGIN NEW.approved = 0; RETURN NEW; END' LANGUAGE plpgsql"
            )
        bodies = {
            "mysql": f"BEFORE UPDATE ON {table} FOR EACH ROW SET NEW.approved = 0",
            "postgres": f"BEFORE UPDATE ON {table} FOR EACH ROW EXECUTE FUNCTION f()",
            "sqlite": f"AFTER\nUPDATE ON {table} BEGIN UPDATE {table} SET approved = 0 WHERE {key} = NEW.{key}; END",
        }
        self.sql(f"CREATE TRIGGER unapprove {bodies[self.engine]}")

    def later(self):
        self.time += timedelta(seconds=self.chance.randint(900, 20_000))
        return _text(self.time)

    def insert(self, keys, is_copied=True, at=None):
        design, value = self.design, self.design.filter[2 if is_copied else 3]
        rows = [f"({key}, 'Lamp {key}', {value}, 1, '2020-01-01 00:00:00', '{at or self.later()}')" for key in keys]
        self.sql(f"INSERT INTO {design.table} VALUES {', '.join(rows)}")
        self.sql(f"DELETE FROM variants WHERE product_id IN ({', '.join(map(str, keys))})")
        variants = [
            f"({key}, '{key}-{size}', {self.chance.randint(5, 900)})" for key in keys for size in "SM"[: 1 + key % 2]
        ]
        self.sql(f"INSERT INTO variants VALUES {', '.join(variants)}")

    def edit(self, key, assignment, at=None):
        design = self.design
        self.sql(
            f"UPDATE {design.table} SET {assignment}, {design.edited} = '{at or self.later()}' "
            f"WHERE {design.key} = {key}"
        )

    def rows(self):
        return {row[0]: tuple(row) for row in self.sql(f"SELECT * FROM {self.design.table}")}

    def statement(self, is_copied=True, limit=None):
        design, (column, _, copied, other) = self.design, self.design.filter
        language = (", lang", ", languages") if design.languages != ("",) else ("", "")
        return (
            f"SELECT {design.key}, name, {design.edited}{language[0]} FROM {design.table}{language[1]} "
            f"WHERE {column} = {copied if is_copied else other} AND {design.edited} > :sql_last_value "
            f"ORDER BY {design.edited}{f' LIMIT {limit}' if limit else ''}"
        )

    def ids(self, key):
        return [f"{self.design.id_prefix}{key}{language}" for language in self.design.languages]

    def copies(self, statement, since="1970-01-01 00:00:00"):
        """Returns the id, the document and the edit time of each row that a statement gives."""
        design, variants, copies = self.design, {}, []
        for key, sku, price in self.sql("SELECT * FROM variants ORDER BY sku"):
            variants.setdefault(key, []).append({"sku": sku, design.price: price})
        for key, name, edited, *language in self.sql(statement.replace(":sql_last_value", f"'{since}'")):
            document = {design.key: key, "name": name, "variants": variants.get(key, [{}])}
            document |= {"lang": language[0]} if language else {}
            document |= {design.edited: _instant(edited)} if design.copies_its_edit_time else {}
            document |= {} if key in variants else {"tags": ["_jdbcstreamingdefaultsused"]}
            written = datetime.fromisoformat(str(edited)) + timedelta(seconds=17)
            copies.append(
                (f"{design.id_prefix}{key}{''.join(language)}", document | {"@timestamp": _instant(written)}, edited)
            )
        return copies

    def write(self, document_id, document):
        """None deletes the document."""
        place = {"_id": document_id} | ({"routing": "br"} if self.design.is_routed else {})
        self.pending += [{"delete": place}] if document is None else [{"index": place}, document]

    def flush(self):
        body, self.pending = "".join(json.dumps(line) + "\n" for line in self.pending), []
        assert not body or not request("POST", f"{self.index}/_bulk?refresh=true", body)["errors"]

    def poll(self, limit=None):
        """Polls until there is nothing new, as Logstash does when it tracks the edit time."""
        while copies := self.copies(self.statement(limit=limit), self.watermark):
            for document_id, document, edited in copies:
                self.write(document_id, document)
                self.watermark = str(edited)
        self.flush()

    def documents(self):
        hits = request("GET", f"{self.index}/_search?size=5000")["hits"]["hits"]
        documents = {hit["_id"]: hit["_source"] for hit in hits}
        assert len(documents) == len(hits), "A product has two documents."
        return documents

    def pipeline(self, jdbc_url):
        design = self.design
        language = "%{lang}" if design.languages != ("",) else ""
        return f"""
        input {{ jdbc {{
          jdbc_connection_string => "{jdbc_url}" schedule => "* * * * *"
          statement => "{self.statement(limit=design.limit)}"
          use_column_value => true tracking_column => "{design.edited}" tracking_column_type => "timestamp"
        }} }}
        filter {{
          jdbc_streaming {{
            jdbc_connection_string => "{jdbc_url}" target => "variants" parameters => {{ "key" => "{design.key}" }}
            statement => "SELECT sku, {design.price} FROM variants WHERE product_id = :key"
          }}
          {"" if design.copies_its_edit_time else f'mutate {{ remove_field => ["{design.edited}"] }}'}
        }}
        output {{ elasticsearch {{
          index => "{self.index.rpartition("/")[2]}" document_id => "{design.id_prefix}%{{{design.key}}}{language}"
          {'routing => "br"' if design.is_routed else ""}
        }} }}
        """
