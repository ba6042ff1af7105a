"""Works out what expired in a failed trial, from the service's errors and its answer."""

import polars as pl

from idlegap.core.case import Logs
from idlegap.core.subjects import SUSPECTS
from idlegap.core.timers import Subject
from idlegap.drills.service.result import Trial
from idlegap.logs.observations import Kind
from idlegap.logs.parsing.classify import classify_texts


def subject_of(trial: Trial, errors: str) -> Subject | None:
    """Return the suspect, or None if nothing shows one. `errors` is what the service wrote during the trial."""
    lines = pl.Series([line for line in errors.splitlines() if line.strip()], dtype=pl.String)
    if len(lines) and Kind.DEAD in classify_texts(lines, Logs())["kind"]:
        return "connection"
    if trial.symptom == "status":
        for subject, suspect in SUSPECTS.items():
            if trial.code in suspect.statuses and not (trial.jump and subject == "server"):
                return subject
    if trial.jump and lines.str.contains(SUSPECTS["token"].in_errors).any():
        return "token"
    is_empty = trial.field_is_lost or trial.symptom == "missing_text"  # as after an expired token or cache entry
    return "clock" if trial.jump and not is_empty else None
