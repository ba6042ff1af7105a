"""Answers the page's third question: what do you need from me?"""

from collections import Counter
from collections.abc import Iterator

from idlegap.connections.result import ConnectionStatus
from idlegap.core.display.blocks import Block, Claim, Claims, Decision, Decisions
from idlegap.core.display.language import _, listed, ngettext, translate_case_text
from idlegap.report.actions import Action, Owner
from idlegap.report.decisions import Remedy, asks_nothing, remedy_for, remedy_for_failures, remedy_for_missing_evidence
from idlegap.report.page.claims import cite
from idlegap.report.page.counts import accepted_damage
from idlegap.report.page.customers import is_in_the_verdict, verdict
from idlegap.report.page.findings import failures_text, finding
from idlegap.report.page.fix import answer
from idlegap.report.result import Concern, Week

MOST_NAMED = 3  # connections named in a decision; the table of connections has the rest
# These concerns need no reason beside their action, which says as much.
_SELF_EXPLANATORY = ("late_guards", "unknown_guards", "unmeasured", "no_proof", "still_fails")


def _names(rows: tuple[ConnectionStatus, ...]) -> str:
    names = listed(_("“{name}”", name=translate_case_text(row.name)) for row in rows[:MOST_NAMED])
    return names + ("…" if len(rows) > MOST_NAMED else "")


def _action_and_owner(remedy: Remedy, week: Week) -> tuple[str, str]:
    rows, team = remedy.connections, _(remedy.owner)
    wrong = len(week.entry.index.damaged) if week.entry.index else 0
    action = _(remedy.action, names=_names(rows), n=remedy.products, all=wrong)
    if remedy.setting:
        action += " " + _(
            "For the engineers: in {client}, add {setting}.", client=remedy.client, setting=remedy.setting
        )
    return action, listed(dict.fromkeys(translate_case_text(row.owner) or team for row in rows)) or team


def _reason(concern: Concern, week: Week, already_said: set[str]) -> list[Claim]:
    """Return the reason for a decision. One that the page has already given keeps only its evidence."""
    is_said = is_in_the_verdict(concern.what) or concern.what in _SELF_EXPLANATORY
    return [Claim("", one.evidence) if is_said or one.text in already_said else one for one in finding(concern, week)]


def _further_steps(concern: Concern, week: Week) -> Iterator[tuple[list[Claim], Remedy]]:
    """Give an owner to damage that nobody has looked for, and to damage with no known cause."""
    logs, index = week.entry.logs, week.entry.index
    if concern.what == "failures" and logs and logs.hits and not (index or week.is_of_a_service):
        yield [], Remedy(Action.PREPARE_A_REPAIR, Owner.CATALOGUE_OPERATIONS)
    if concern.what == "damage" and week.other_damage:
        count, accepted = len(week.other_damage), accepted_damage(week)
        affected = ngettext("They affect {n} product.", "They affect {n} products.", count)
        apart = _("That leaves out the {n} under a risk that was accepted.", n=accepted) if accepted else ""
        yield cite(week, "repair", affected, apart), Remedy(Action.EXPLAIN_THE_DAMAGE, Owner.SEARCH_ENGINEERING)


def decisions(week: Week) -> list[Decision]:
    """Return the page's decisions. Concerns that ask the same of the same people share one.

    Where the period's failures need different remedies, each remedy gets its own share of them.
    """
    failures: Counter[Remedy] = Counter()
    for kind in week.kinds:
        failures[remedy_for_failures(kind, week)] += kind.failures_in_period
    shares = [(cite(week, "cause", failures_text(week, count)), remedy) for remedy, count in failures.items() if count]
    already_said = {claim.text for claim in (*verdict(week).claims, *answer(week))}
    reasons: dict[tuple[str, str], list[Claim]] = {}
    for concern in (concern for concern in week.concerns if not asks_nothing(concern, week)):
        is_split = concern.what == "failures" and len(shares) > 1
        for claims, remedy in (
            shares if is_split else [(_reason(concern, week, already_said), remedy_for(concern, week))]
        ):
            reasons.setdefault(_action_and_owner(remedy, week), []).extend(claims)
        for claims, remedy in _further_steps(concern, week):
            reasons.setdefault(_action_and_owner(remedy, week), []).extend(claims)
    if not week.concerns and week.status != "clear":
        reasons[_action_and_owner(remedy_for_missing_evidence(week), week)] = []
    return [Decision(list(dict.fromkeys(claims)), action, owner) for (action, owner), claims in reasons.items()]


def who_must_do_what(week: Week) -> list[Block]:
    asked = decisions(week)
    return [Decisions(asked) if asked else Claims([Claim(_("Nothing needs a decision."))])]
