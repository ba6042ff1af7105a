"""The first time of a column sets the quick format. It must not change how any other time is read."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest

from idlegap import api
from idlegap.io.tables.usual_times import iso_seconds
from tests.support.running import case, write

ZONE = "Europe/Berlin"
FRACTIONS = ("", ".5", ".120", ".120500", ".120500000")
OFFSETS = ("", "Z", "+00:00", "-03:00", "+0530")


def mixed_times(seed):
    """Return times that are written in several ways, and the seconds since 1970 of each."""
    rng = random.Random(seed)
    texts = [
        f"{datetime(2026, 11, 2) + timedelta(seconds=rng.randrange(10**6)):%F{rng.choice('T ')}%T}"
        + rng.choice(FRACTIONS)
        + rng.choice(OFFSETS)
        for _ in range(100)
    ]
    moments = map(datetime.fromisoformat, texts)
    return texts, [moment.replace(tzinfo=moment.tzinfo or ZoneInfo(ZONE)).timestamp() for moment in moments]


@pytest.mark.parametrize("seed", range(30))
def test_in_a_column(seed):
    texts, seconds = mixed_times(seed)
    read = iso_seconds(pl.Series([*texts, None, "soon"]), ZONE).to_list()
    assert read[:-2] == pytest.approx(seconds, abs=1e-4, rel=0) and read[-2:] == [None, None]


@pytest.mark.parametrize("seed", range(10))
def test_in_a_log(tmp_path, seed):
    texts, seconds = mixed_times(seed)
    path = write(tmp_path / "a.log", "".join(f"{text} INFO at work\n" for text in texts))
    times = api.log_records(case(timezone=ZONE, logs={"paths": [path]}))["time"]
    assert sorted(time.astimezone(UTC).timestamp() for time in times) == pytest.approx(sorted(seconds), abs=1e-3, rel=0)
