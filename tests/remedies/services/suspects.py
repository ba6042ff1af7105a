"""Pages with a cache or a clock bug. With FIXED set, each is sound."""

import os
import time
import uuid
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from flask import Flask
from sqlalchemy import create_engine, text
from sqlalchemy.exc import SQLAlchemyError

IS_FIXED = bool(os.environ.get("FIXED"))
CACHE_SECONDS, TOKEN_SECONDS = 3, 3600
SHOP_ZONE = ZoneInfo("America/New_York")
app = Flask(__name__)
engine = create_engine(os.environ.get("SQLALCHEMY_URL", "sqlite://"), pool_pre_ping=IS_FIXED)
state = {
    "cached_until": 0,
    "last_request": time.monotonic(),
    "token_from": time.time(),
    "started": datetime.now(SHOP_ZONE),
}


def select(value):
    with engine.connect() as connection:
        return connection.execute(text(f"SELECT {value}")).scalar()


def prices():
    with suppress(SQLAlchemyError):
        return [{"amount": select(20)}]
    return []


def was_idle():
    previous, state["last_request"] = state["last_request"], time.monotonic()
    return state["last_request"] - previous > 0.9


@app.get("/product")
def product():
    return {"request": uuid.uuid4().hex, "prices": prices(), "stock": select(3)}


@app.get("/cached-prices")
def cached_prices():
    if time.monotonic() > state["cached_until"]:
        state.update(prices=prices(), cached_until=time.monotonic() + CACHE_SECONDS)
    return {"name": "Lamp", "prices": state["prices"]}


@app.get("/says-if-cached")
def says_if_cached():
    return {"stock": select(3), "cached": not was_idle()}


@app.get("/slow-after-a-pause")
def slow_after_a_pause():
    time.sleep(1.5 if was_idle() else 0)
    return {"stock": select(3)}


@app.get("/never-the-same")
def never_the_same():
    return f"{select(3)} {uuid.uuid4().hex}"


@app.get("/crashes")
def crashes():
    try:
        return {"stock": select(3)}
    except SQLAlchemyError:
        os._exit(7)


@app.get("/book-today")
def book_today():
    today = datetime.now(SHOP_ZONE if IS_FIXED else UTC).date()
    return ("That day is past.", 400) if datetime.now(SHOP_ZONE).date() < today else "Booked."


@app.get("/todays-offers")
def todays_offers():
    return {"offers": 3, "day": (datetime.now(SHOP_ZONE) if IS_FIXED else state["started"]).date().isoformat()}


@app.get("/delivery")
def delivery():
    return {"on": ((datetime.now(SHOP_ZONE) if IS_FIXED else state["started"]).date() + timedelta(1)).isoformat()}


@app.get("/partner")
def partner():
    if IS_FIXED:
        state["token_from"] = time.time()
    return ("Expired.", 401) if time.time() - state["token_from"] > TOKEN_SECONDS else "Shipped."
