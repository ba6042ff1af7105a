"""Writes the example shop's data. All of it is simulated. Run: python -m data.example.make_example"""

import gzip
import json
import random
import sqlite3
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from zoneinfo import ZoneInfo

from data.example.simulator import DAY, HOUR, Run, Shop, local, simulate, text_of

SHOP = Shop(
    seed=11,
    start=datetime(2026, 10, 19, tzinfo=ZoneInfo("America/Sao_Paulo")),
    seconds=35 * DAY + 9 * HOUR,
    products=range(1000, 1400),
    idle_limit=8 * HOUR,
    fixed_at=23 * DAY + 15 * HOUR,
)
# Names that need no translation.
MODELS = ("20", "30", "45", "60", "75", "90", "120", "150", "180", "200")
RANGES = ("Aurora", "Duna", "Brisa", "Lago", "Tundra", "Bora", "Vega", "Atlas")
COMPLAINTS = ("Product without price", "Product not in search", "Stock shown as zero")


def wall(seconds: float) -> str:
    return f"{local(SHOP, seconds):%Y-%m-%d %H:%M:%S}"


def utc(seconds: float) -> str:
    return f"{local(SHOP, seconds).astimezone(UTC):%Y-%m-%dT%H:%M:%S.000Z}"


def stamps(edited_at: float) -> dict[str, str]:
    return {"updated_at": utc(edited_at), "@timestamp": utc(edited_at // 60 * 60 + 60)}


def write_logs(run: Run, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    for start in range(0, SHOP.seconds, 7 * DAY):
        text = text_of([line for line in run.log if start <= line[0] < start + 7 * DAY]).encode()
        if start + 7 * DAY > SHOP.seconds:
            (folder / "logstash-plain.log").write_bytes(text)
        else:
            (folder / f"logstash-plain-{wall(start)[:10]}-1.log.gz").write_bytes(gzip.compress(text, mtime=0))
    (folder / "mariadb-error.log").write_text(text_of(run.server_log))


def write_changes(run: Run, chance: random.Random, path: Path) -> None:
    """The last week's edits with their commit times, and a weekly import whose transaction is slow."""
    last_week = [(time, key) for time, key in run.edits if time >= 28 * DAY]
    changes = [(key, time, time + chance.choice((0, 0, 0, 1, 4, 20))) for time, key in last_week]
    import_at = last_week[40][0] - 20
    changes += [(key, import_at, import_at + 200) for key in (1201, 1202)]
    rows = [f"{key},{wall(changed)},{wall(committed)}\n" for key, changed, committed in changes]
    path.write_text("product_id,changed_at,committed_at\n" + "".join(rows))


def as_dump(hits: list[tuple[str, int, dict]]) -> str:
    lines = (
        {"_index": index, "_id": str(key), "_seq_no": number, "_primary_term": 1, "_source": source}
        for number, (index, key, source) in enumerate(hits)
    )
    return "".join(json.dumps(line) + "\n" for line in lines)


def write_earlier_snapshot(run: Run, documents: dict[int, dict], first_edits: dict[int, int], folder: Path) -> None:
    """The index a week before its dump. Each edit since has taken one of each variant out of stock."""
    taken_at = 28 * DAY + 9 * HOUR
    edited = first_edits | {key: time for time, key in run.edits if time < taken_at}
    edits_since = Counter(key for time, key in run.edits if time >= taken_at)
    hits = []
    for key, document in documents.items():
        if sold := edits_since[key]:
            variants = [variant and variant | {"stock": variant["stock"] + sold} for variant in document["variants"]]
            document = document | stamps(edited[key]) | {"variants": variants}
        hits.append(("products", key, document))
    head = json.dumps({"idlegap_snapshot": 1, "taken_at": utc(taken_at), "documents": len(hits)})
    folder.mkdir(exist_ok=True)
    packed = gzip.compress(f"{head}\n{as_dump(hits)}".encode(), mtime=0)
    (folder / f"{wall(taken_at)[:10]}.ndjson.gz").write_bytes(packed)


def main(folder: Path) -> None:
    run, chance = simulate(SHOP), random.Random(SHOP.seed)
    write_logs(run, folder / "logs")
    write_changes(run, chance, folder / "changes.csv")
    first_edits = {key: -chance.randint(DAY, 90 * DAY) for key in SHOP.products}
    edited = first_edits | {key: time for time, key in run.edits}
    names = {key: f"{chance.choice(RANGES)} {chance.choice(MODELS)}" for key in SHOP.products}
    variants = {
        key: [
            {"sku": f"{key}-{size}", "price": chance.randint(9, 400) + 0.9, "stock": chance.randint(0, 40)}
            for size in "SML"[: chance.randint(1, 3) if key % 40 else 0]
        ]
        for key in SHOP.products
    }
    documents = {
        key: {"id": key, "name": names[key], **stamps(time)}
        | ({"variants": variants[key]} if variants[key] else {"variants": [{}], "tags": ["_jdbcstreamingdefaultsused"]})
        for key, time in edited.items()
    }

    # Staff notice some failures and save the product again. Of the others, those never edited since are still broken.
    notes = []
    for time, key in run.failures:
        if chance.random() < 0.45:
            noted = wall(time + chance.randint(5, 50) * 60)[:16]
            notes.append(f"{noted},{chance.choice(COMPLAINTS)},saved again\n")
        elif edited[key] < time:
            documents[key] |= {"variants": [{}], "tags": ["_jdbcstreamingfailure", "_jdbcstreamingdefaultsused"]}
    (folder / "fixed-by-hand.csv").write_text("when,what,action\n" + "".join(notes))

    untouched = [key for key in SHOP.products if edited[key] < 0 and variants[key] and key not in (1201, 1202)]
    repriced, deleted, lost, doubled = chance.sample(untouched, 4)
    variants[repriced] = [variant | {"price": variant["price"] + 10} for variant in variants[repriced]]
    del edited[deleted], documents[lost]
    for key in (1201, 1202):  # the slow import's changes, which the watermark passed
        edited[key], names[key] = (
            max(edited[key], [time for time, _ in run.edits if time >= 28 * DAY][40] - 20),
            names[key] + " XL",
        )
    edited[1007], names[1007] = SHOP.seconds - 30, names[1007] + " II"  # still on its way
    write_earlier_snapshot(run, documents, first_edits, folder / "snapshots")
    hits = [("products", key, document) for key, document in documents.items()]
    (folder / "index.ndjson").write_text(as_dump([*hits, ("products-old", doubled, documents[doubled])]))

    sales = "".join(f"{key},{round(chance.lognormvariate(6, 1))}\n" for key in SHOP.products)
    (folder / "sales.csv").write_text(f"id,weekly_sales\n{sales}")

    (folder / "shop.sqlite").unlink(missing_ok=True)
    with closing(sqlite3.connect(folder / "shop.sqlite")) as database, database:
        database.execute("CREATE TABLE products (id INTEGER PRIMARY KEY, name TEXT, updated_at TEXT)")
        database.execute("CREATE TABLE variants (product_id INTEGER, sku TEXT, price REAL, stock INTEGER)")
        database.executemany(
            "INSERT INTO products VALUES (?, ?, ?)", [(key, names[key], wall(at)) for key, at in edited.items()]
        )
        database.executemany(
            "INSERT INTO variants VALUES (?, ?, ?, ?)",
            [(key, *variant.values()) for key in edited for variant in variants[key]],
        )


if __name__ == "__main__":
    main(Path(__file__).parent)
