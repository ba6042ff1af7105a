"""A small Flask application with a SQLAlchemy pool, for gunicorn to run. DATABASE_URL names its database."""

import os

from flask import Flask
from sqlalchemy import create_engine, text

app = Flask(__name__)
engine = create_engine(os.environ["DATABASE_URL"])


@app.get("/products/<int:key>")
def product(key):
    with engine.connect() as connection:
        return str(connection.execute(text("SELECT 1")).scalar())


@app.get("/healthz")
def health():
    return "ok"
