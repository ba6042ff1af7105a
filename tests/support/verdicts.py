"""The verdict on a simulated service, and how it stands against the truth."""

from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from idlegap import api
from idlegap.causes.error_kinds import assess_service
from idlegap.causes.result import TIMERS, CauseVerdict
from idlegap.core.timers import KNOWN_TIMERS
from idlegap.logs.attempts import Attempts, Error, FailedAttempt, ServerEvents, Service
from tests.support.formats import FORMATS, saved
from tests.support.running import case
from tests.support.symptoms import OTHER_KINDS, SYMPTOMS, simulated
from tests.support.traffic import drawn_traffic, requests_of

DEAD = Error("failure", subject="connection")
SURE = 0.95
KINDS_IN_FILES = (*SYMPTOMS, *OTHER_KINDS)


def attempts_of(times, failed, workers=None):
    times, rows = np.array(times, dtype=float), np.flatnonzero(failed)
    failures = tuple(FailedAttempt(times[row], DEAD, "simulated", int(row)) for row in rows)
    client = None if workers is None else np.array(workers)
    names = () if workers is None else tuple(f"web-{number}" for number in range(max(workers) + 1))
    return Attempts(times, failures, rows, client=client, clients=names, successes_from=("table",))


def verdict_on(attempts, idle_closes=()):
    service = Service("simulated", (attempts,), np.array([attempts.time[[0, -1]]]))
    server = ServerEvents(np.array(idle_closes, dtype=float), (None,) * len(idle_closes))
    return assess_service(service, server, KNOWN_TIMERS, ZoneInfo("UTC")).assessments[0].verdict


@dataclass(frozen=True)
class Outcome:
    kind: str
    true_causes: list[str]
    idle_limit: float | None
    found: CauseVerdict
    status: str
    may_be_clear: bool

    @property
    def is_right(self):
        """From a sample of the successes, it is right to say that the cause cannot be told."""
        return self.found.cause in self.true_causes or (self.found.is_sampled and self.found.cause == "undetermined")

    @property
    def is_falsely_clear(self):
        return self.status == "clear" and not self.may_be_clear

    @property
    def is_a_false_alarm(self):
        return self.true_causes == ["none"] and self.may_be_clear and self.status != "clear"

    @property
    def is_sure(self):
        return self.found.probabilities.get(self.found.cause, 0) >= SURE

    @property
    def keeps_the_truth(self):
        return set(self.true_causes) <= {self.found.cause, *self.found.also_possible}

    @property
    def names_a_timer(self):
        return self.found.cause in TIMERS

    @property
    def holds_the_limit(self):
        """None where there is no limit, or no interval."""
        interval = self.found.cutoff_seconds
        return interval[0] <= self.idle_limit <= interval[1] if interval and self.idle_limit else None


def diagnosis_of(traffic):
    return api.diagnose(requests_of(traffic)[0], timezone="UTC").finding


def diagnosis_of_files(service, form, folder):
    return api.diagnose(case(logs={"paths": saved(FORMATS[form](service.requests), folder)}, timezone=service.timezone))


def _outcome_of_files(kind, seed):
    """The seed chooses the format too. Traces hold no lines, so they cannot show a warning or a hidden error."""
    service, forms = (
        simulated(kind, seed),
        [form for form in FORMATS if form != "traces" or kind not in ("warning", "error, and a 200")],
    )
    with TemporaryDirectory() as folder:
        found = diagnosis_of_files(service, forms[seed % len(forms)], Path(folder)).finding
    return Outcome(kind, service.causes, service.idle_limit, found.lead, found.status, service.causes == ["none"])


def outcome_of(kind, seed, shuffled=False):
    if kind in KINDS_IN_FILES:
        return _outcome_of_files(kind, seed)
    traffic = drawn_traffic(kind, seed)
    table, causes = requests_of(traffic)
    limit = traffic.race[0] if traffic.race else traffic.service.idle_limit
    if shuffled:
        order = np.random.default_rng(seed).permutation(len(table))
        table, limit = table.with_columns(pl.col("status", "duration_s").gather(order)), None
        causes = causes if causes == ["none"] else ["unrelated"]
    found = api.diagnose(table, timezone="UTC").finding
    # A route that was mended days ago has stopped failing, as has a timer that was.
    has_ended = traffic.broken_route or traffic.service.fault_span[1] < traffic.service.seconds
    # Data that went missing before the fault ended cannot hide its return.
    lacks_data = traffic.missing and not traffic.missing[1] < traffic.service.fault_span[1] < traffic.service.seconds
    may_be_clear = not lacks_data and bool(has_ended or causes == ["none"])
    return Outcome(kind, causes, limit, found.lead, found.status, may_be_clear)
