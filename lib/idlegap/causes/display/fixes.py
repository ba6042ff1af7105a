"""Gives the fix for a diagnosis: the suspect's own, or for a connection the one in the table of clients."""

from idlegap.causes.display.advice import error_to_explain
from idlegap.causes.result import TIMERS, CauseVerdict, Diagnosis, ErrorKind
from idlegap.core.clients.advice import fix_blocks
from idlegap.core.clients.records import Client
from idlegap.core.clients.table import CLIENTS, CLIENTS_BY_NAME
from idlegap.core.display.blocks import Block, grid
from idlegap.core.display.language import _, duration
from idlegap.core.subjects import SUSPECTS
from idlegap.core.timers import SHORTEST_CLOUD_LIMIT
from idlegap.logs.attempts import HTTP

LONGEST_PROXY_SECONDS = 3600  # Envoy keeps an idle connection to a web server for this long


def _client_with_fixes(name: str | None) -> Client | None:
    client = CLIENTS_BY_NAME.get(name or "")
    return client if client and client.fixes else None


def client_to_fix(verdict: CauseVerdict) -> Client | None:
    """Return the client whose fix suits this verdict, if an idle timeout cut its connections at a known time."""
    is_an_idle_cut = verdict.cause == "idle_timeout" and verdict.subject == "connection" and not verdict.is_a_race
    has_a_lower_bound = verdict.cutoff_seconds and verdict.cutoff_seconds[0]
    return _client_with_fixes(verdict.client) if is_an_idle_cut and has_a_lower_bound else None


def _web_server_fixes() -> list[Block]:
    servers = (client for client in CLIENTS if client.role == "web server")
    rows = ((server.name, server.fix_for("close").lines(LONGEST_PROXY_SECONDS)) for server in servers)
    return [
        _(
            "By default, nginx and AWS's load balancer keep one for 60 s, Traefik for 90 s, Google's load balancer for "
            "10 min, and Envoy for 1 h. These settings outlast them all:"
        ),
        *grid((_("Web server"), _("Tested fix")), rows),
    ]


def _for_a_connection(lead: CauseVerdict) -> list[Block]:
    if lead.is_a_race and lead.backend not in ("", HTTP):
        return [_("Have the client drop idle connections sooner than the server does.")]
    if lead.is_a_race:
        outlast = _(
            "Make the server keep idle connections open for longer than the proxy or the client in front of it does."
        )
        return [outlast, *_web_server_fixes()]
    if (client := client_to_fix(lead)) and lead.cutoff_seconds:
        return fix_blocks(client, lead.kind_of_cut, lead.cutoff_seconds[0])
    if lead.kind != "application" or lead.cause == "time_window":
        return []
    if lead.kind_of_cut == "silence":
        return [_(SUSPECTS["connection"].fix)]
    return [_("Have the pool check a connection before it uses it, or renew it sooner than the cut-off.")]


def _for_an_error_alone(error: ErrorKind) -> list[Block]:
    if error.subject and not error.dead_connection:
        return [_(SUSPECTS[error.subject].fix)]
    client = _client_with_fixes(error.client) if error.dead_connection else None
    cutoff = min(error.stated_idle_seconds or SHORTEST_CLOUD_LIMIT, SHORTEST_CLOUD_LIMIT)
    condition = _("The next fix helps only if an idle timeout of {time} or more is the cause.", time=duration(cutoff))
    return [condition, *fix_blocks(client, None, cutoff)] if client and client.can_renew_before(cutoff) else []


def fixes(found: Diagnosis) -> list[Block]:
    """Return the fix for the leading failure. There is none unless something shows what expired."""
    lead = found.lead
    if error := error_to_explain(found):
        return _for_an_error_alone(error)
    if lead.stopped_after or not (lead.has_its_own_fix or (lead.subject == "connection" and lead.cause in TIMERS)):
        return []
    blocks: list[Block] = (
        [_(SUSPECTS[lead.subject].fix)] if lead.subject and lead.has_its_own_fix else _for_a_connection(lead)
    )
    if lead.cached_repeats and lead.is_of_requests and lead.subject != "cache":
        blocks.append(_("Also, never cache the result of a lookup that failed."))
    return blocks
