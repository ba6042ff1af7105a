"""Spans in which a pipeline's polls failed, so that nothing was copied."""

from collections.abc import Iterator
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from idlegap.analysis.logs.activity import HOLE_PERIODS, thinned, typical
from idlegap.model.findings.diagnosis import Stall
from idlegap.model.observations import Evidence, Kind, Times

FEWEST_FAILED_POLLS = 3  # one or two delay an edit by minutes, and the next poll makes up for them
ONE_POLL_SECONDS = 1.0  # several layers log one failed poll within this time
_ERRORS = (Kind.DEAD, Kind.LOOK_ALIKE, Kind.OVERSIZED, Kind.ERROR, Kind.VAGUE, Kind.UNRECOGNISED)
REASON_CHARACTERS = 300


def _runs(failed: Times, succeeded: Times, is_one_input: bool) -> list[Times]:
    """A poll that succeeds ends a run, unless it may be another input's and the failures keep their pace."""
    ends_run = np.diff(np.searchsorted(succeeded, failed)) > 0
    if not is_one_input:
        ends_run &= np.diff(failed) > HOLE_PERIODS * (typical(thinned(succeeded, ONE_POLL_SECONDS)) or 0)
    return np.split(failed, np.flatnonzero(ends_run) + 1)


def _reason(errors: pl.DataFrame, start: float) -> str:
    """The words of the first error, without the logger's brackets."""
    text = errors.filter(pl.col("time") >= start)["text"].str.replace(r"^(?:\[[^\]\n]*\])+ *", "")[0]
    return str(text).partition("\n")[0][:REASON_CHARACTERS]


def find_stalls(evidence: Evidence, table: pl.DataFrame, until: float, zone: ZoneInfo) -> Iterator[Stall]:
    def moment(seconds: float) -> datetime:
        return datetime.fromtimestamp(round(seconds, 3), zone)

    failing = table.filter(pl.col("plugin") == "input", pl.col("kind").is_in(_ERRORS)).sort("time", "line")
    polls = table.filter(pl.col("kind") == Kind.POLLS)
    inputs = failing.partition_by("client", "pipeline", "input_id", as_dict=True)
    for (client, pipeline, input_id), errors in inputs.items():
        own = polls.filter(pl.col("client") == client, pl.col("pipeline").eq_missing(pl.lit(pipeline, pl.String)))
        # An input with no id of its own gets a new one whenever its pipeline is edited, as it is to mend it.
        same_input = own.filter(pl.col("plugin") == pl.lit(input_id, pl.String))
        failed = thinned(errors["time"].to_numpy(), ONE_POLL_SECONDS)
        successors = own.filter(pl.col("time").min().over("plugin") > failed[-1])
        is_one_input = input_id is not None
        succeeded = np.sort(evidence.series(pl.concat([same_input, successors]) if is_one_input else own)[0])
        succeeded = succeeded[succeeded < until]
        for run in _runs(failed, succeeded, is_one_input):
            later = succeeded[succeeded > run[-1]]
            if len(run) >= FEWEST_FAILED_POLLS or not len(later):
                yield Stall(
                    start=moment(run[0]),
                    end=moment(later[0]) if len(later) else None,
                    reason=_reason(errors, run[0]),
                    last_failed=moment(run[-1]),
                    polls=len(run),
                    pipeline=" / ".join(str(name) for name in (client, pipeline) if name),
                )
