import os

from flask import Flask
from psycopg_pool import ConnectionPool

app = Flask(__name__)
pool = ConnectionPool(
    os.environ["DATABASE_URL"],
    open=True,
    # FIX
)


@app.get("/")
def page():
    with pool.connection() as connection:
        return str(connection.execute("SELECT 1").fetchone())
