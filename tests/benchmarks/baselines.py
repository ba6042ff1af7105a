"""Each job as an analyst would do it without idlegap. Run: python -m tests.benchmarks.baselines JOB ARGUMENT..."""

import re
import sys
import warnings

import pandas as pd

warnings.simplefilter("ignore")  # pandas would rather have SQLAlchemy


def diagnose(path):
    header = re.compile(r"\[(\d{4}-\d\d-\d\dT[\d:,]+)\]\[(\w+) *\]\[([\w.]+) *\]\[([^\]]+)\]")
    classes = {"poll": "s) SELECT", "failure": "Exception when executing", "start": "Pipeline started"}
    rows = []
    with open(path, errors="replace") as file:  # noqa: PTH123
        for line in file:
            if found := header.match(line):
                for name, words in classes.items():
                    if words in line:
                        rows.append((found[1], found[4], name))
                        break
    frame = pd.DataFrame(rows, columns=["time", "pipeline", "kind"])
    frame["time"] = pd.to_datetime(frame["time"], format="%Y-%m-%dT%H:%M:%S,%f")
    print((frame["kind"] == "failure").sum())


def access(path):
    request = re.compile(r'\S+ \S+ \S+ \[([^\]]+)\] "[^"]*" (\d{3}) ')
    with open(path, errors="replace") as file:  # noqa: PTH123
        rows = [found.groups() for line in file if (found := request.match(line))]
    frame = pd.DataFrame(rows, columns=["time", "status"])
    frame["time"] = pd.to_datetime(frame["time"], format="%d/%b/%Y:%H:%M:%S %z", utc=True)
    print((frame["status"] >= "500").sum())


def _connect(url):
    import psycopg
    import pymysql

    if url.startswith("postgres"):
        return psycopg.connect(url)
    user, password, host, port, database = re.fullmatch(r"mysql://(\w+):(\w+)@([\d.]+):(\d+)/(\w+)", url).groups()
    return pymysql.connect(host=host, port=int(port), user=user, password=password, database=database)


def compare(url):
    from datacompy import PandasCompare

    old, new = (pd.read_sql(f"SELECT * FROM {view}", _connect(url)) for view in ("old_rows", "new_rows"))
    result = PandasCompare(old, new, join_columns="id")
    print(len(old) - result.count_matching_rows())


def audit(url, index):
    from opensearchpy import OpenSearch, helpers

    host, _, name = index.rpartition("/")
    sources = [hit["_source"] for hit in helpers.scan(OpenSearch(host), index=name)]
    documents = pd.json_normalize(sources).drop(columns="variants")
    held = pd.json_normalize(sources, "variants", ["id"]).rename(columns={"id": "product_id"})
    products, variants = (pd.read_sql(f"SELECT * FROM {table}", _connect(url)) for table in ("products", "variants"))
    rows = products.merge(documents, on=["id", "name"], how="left", indicator=True)
    children = variants.merge(held, on=["product_id", "sku", "price", "stock"], how="left", indicator=True)
    wrong = {*rows["id"][rows["_merge"] != "both"], *children["product_id"][children["_merge"] != "both"]}
    print(len(wrong))


if __name__ == "__main__":
    {"diagnose": diagnose, "access": access, "compare": compare, "audit": audit}[sys.argv[1]](*sys.argv[2:])
