"""Explains to leadership why the failures happened. The probabilities and intervals stay in the analysis."""

from collections import Counter

from idlegap.causes.display.caveats import where_it_fails
from idlegap.causes.display.sentences import what_expired, what_happens, why
from idlegap.causes.display.words import connection_words, sentence_case
from idlegap.causes.result import CauseVerdict, Diagnosis
from idlegap.core.display.blocks import Block, Claim, Claims, Heading
from idlegap.core.display.language import _, long_date, ngettext, translate_case_text, weekdays
from idlegap.report.page.links import cite
from idlegap.report.page.words import range_in_words, this_period
from idlegap.report.result import Week

MOST_KINDS = 3  # kinds of failure that are explained; the analysis has the rest
# A weekday stands out if it has twice the share of one working day, over enough days for that not to be one outage.
WORST_DAY_SHARE, WORST_DAY_DATES = 0.4, 3


def _idle_timeout(kind: CauseVerdict, time: str) -> list[str]:
    if kind.is_a_race:
        return [
            _(
                "The server closes a connection after {time} without use. "
                "A request that is sent at that very moment fails.",
                time=time,
            )
        ]
    if not kind.dead_connection:
        return [_("{what} after {time} without use.", what=what_happens(kind), time=time), *what_expired(kind)]
    if kind.database_cuts_first:
        cut = _("The database closes its connection after {time} without use.", time=time)
    else:
        cut = _(
            "{connection} is closed after {time} without use.", connection=connection_words(kind.backend), time=time
        )
    if kind.kind == "lookup":
        return [sentence_case(cut), _("The next product update still uses that connection, and fails.")]
    if kind.pool_size > 1:
        return [
            sentence_case(cut),
            _("The service keeps several connections, so one pause can make several requests fail."),
        ]
    return [sentence_case(cut), _("The next request still uses that connection, and fails.")]


def _how_sure(kind: CauseVerdict) -> str:
    if kind.second_cause:
        return _("Some of the failures have a second cause.")
    return {
        "confirmed": _("The database's own log confirms this."),
        "strong": _("The evidence for this is strong."),
        "likely": _("This is the most likely explanation, but it is not certain."),
        "unknown": "",
    }[kind.certainty]


def _how_often(kind: CauseVerdict, week: Week) -> str:
    """Count one kind of failure, unless the verdict already has."""
    diagnosis = week.findings.diagnose
    if len(week.kinds) > 1 and kind.failures_in_period:
        return ngettext(
            "This caused {n} failure {when}.",
            "This caused {n} failures {when}.",
            kind.failures_in_period,
            when=this_period(week),
        )
    if not (diagnosis and diagnosis.failures):
        return _("An earlier report found this cause.")
    if kind.failures == kind.failures_in_period or not diagnosis.logs_cover:
        return ""
    return ngettext(
        "There has been {n} such failure since {day}.",
        "There have been {n} such failures since {day}.",
        kind.failures,
        day=long_date(diagnosis.logs_cover.start),
    )


def _explanation(kind: CauseVerdict, week: Week) -> Claims:
    is_timed = kind.cause == "idle_timeout" and kind.cutoff_seconds
    cause = (
        _idle_timeout(kind, range_in_words(*kind.cutoff_seconds)) if is_timed and kind.cutoff_seconds else [why(kind)]
    )
    name = f"{sentence_case(translate_case_text(kind.name))}:" if kind.name and len(week.kinds) > 1 else ""
    follows_newer_trouble = _other_trouble(week) or any(other.failures_in_period for other in week.kinds)
    earlier = _("Earlier failures had another cause.") if follows_newer_trouble and not kind.failures_in_period else ""
    return Claims(
        [
            *cite(week, "cause", name, earlier, *where_it_fails(kind), *cause, _how_sure(kind)),
            *cite(week, "failures", _how_often(kind, week)),
        ]
    )


def _worst_weekday(diagnosis: Diagnosis) -> str:
    counts = Counter(failure.time.weekday() for failure in diagnosis.failures)
    for weekday, count in counts.most_common(1):
        dates = {failure.time.date() for failure in diagnosis.failures if failure.time.weekday() == weekday}
        if count >= WORST_DAY_SHARE * counts.total() and len(dates) >= WORST_DAY_DATES:
            return _(
                "The worst day of the week is {day}, with {n} of the failures.", day=weekdays("wide")[weekday], n=count
            )
    return ""


def _what_staff_noticed(diagnosis: Diagnosis) -> str:
    if diagnosis.unnoticed_failures is None or not diagnosis.failures:
        return ""
    noticed = len(diagnosis.failures) - diagnosis.unnoticed_failures
    return _("Staff noticed {n} of these failures.", n=noticed) if noticed else ""


def _share_of_the_damage(week: Week) -> str:
    """Say that the failures do not explain every affected product, if they do not."""
    damaged = week.entry.index.damaged if week.entry.index else ()
    others = sum(not damage.by_a_failure for damage in damaged)
    if others == len(damaged) > 0 and week.kinds:
        return _("We could not link any wrong product to these failures. The damage may have another cause.")
    text = ngettext(
        "For {n} of the affected products, the cause is different or not known.",
        "For {n} of the affected products, the causes are different or not known.",
        others,
    )
    return text if others and week.kinds else ""


def _other_trouble(week: Week) -> list[Claim]:
    """Mention the period's trouble that has no verdict of its own."""
    logs, sentences = week.entry.logs, []
    if logs and logs.other_failures:
        sentences.append(
            ngettext(
                "{n} request failed on an error that names its own cause, such as an outage.",
                "{n} requests failed on errors that name their own cause, such as an outage.",
                logs.other_failures,
            )
        )
    if logs and (logs.stalls or logs.rejected):
        sentences.append(_("The logs name the error that kept updates from reaching search."))
    return cite(week, "logs", *sentences)


def _what_is_left_out(week: Week) -> list[Claim]:
    logs, sentences = week.entry.logs, []
    if logs and (gone := logs.failures - sum(kind.failures_in_period for kind in week.kinds)) > 0:
        sentences.append(
            ngettext(
                "We cannot explain {n} failure, because its log is gone.",
                "We cannot explain {n} failures, because their logs are gone.",
                gone,
            )
        )
    if len(week.kinds) > MOST_KINDS:
        sentences.append(_("The analysis lists further kinds of failure."))
    return cite(week, "logs", *sentences)


def cause(week: Week) -> list[Block]:
    """Return the section on the cause, with a paragraph for each kind of failure."""
    blocks: list[Block] = [_explanation(kind, week) for kind in week.kinds[:MOST_KINDS]]
    diagnosis, remarks = week.findings.diagnose, []
    if diagnosis:
        remarks = [
            *cite(week, "timing", _worst_weekday(diagnosis)),
            *cite(week, "by-hand", _what_staff_noticed(diagnosis)),
            *cite(week, "products", _share_of_the_damage(week)),
        ]
    if len(blocks) == 1 and isinstance(blocks[0], Claims):
        blocks, remarks = [Claims([*blocks[0].claims, *remarks])], []
    blocks = [
        block for block in (Claims(_other_trouble(week)), *blocks, Claims(remarks + _what_is_left_out(week))) if block
    ]
    return [Heading(_("Why did it happen?")), *blocks] if blocks else []
