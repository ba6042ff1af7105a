"""The suspects: what it is that expires. Each has one record, which says how to recognise it and what to do."""

from dataclasses import dataclass

from idlegap.core.display.language import N_
from idlegap.core.timers import KNOWN_TIMERS, KnownTimer, Subject
from idlegap.core.times import DAY, HOUR, MINUTE


@dataclass(frozen=True)
class Suspect:
    """One thing that can expire. The sentences are translated when they are shown."""

    in_errors: str  # a pattern for the errors and warnings that point to it
    statuses: tuple[int, ...]  # those that point to it where no text does
    usual_timers: tuple[KnownTimer, ...]
    finding: str
    in_plain_words: str  # the finding, for leadership
    fix: str
    drill: str


# The first pattern that matches a text decides.
SUSPECTS: dict[Subject, Suspect] = {
    "clock": Suspect(
        in_errors=(
            r"(?i)clock.?skew|TimeTooSkewed|not yet (?:valid|current)|used before issued|ImmatureSignature"
            r"|(?:NonExistent|Ambiguous)Time|daylight.?saving|time.?zone|datetime\.date\("
            r"|\bdate\b.{0,40}in the (?:past|future)"
        ),
        statuses=(),
        usual_timers=(),
        finding=N_("The suspect is a clock or a date."),
        in_plain_words=N_("The likely cause is a clock: the service gets the date or the time wrong."),
        fix=N_(
            "Keep the servers' clocks synchronised. Work out the date at each request, in the business's own time "
            "zone. Store times in UTC, which has no daylight saving."
        ),
        drill=N_("To reproduce it, run `idlegap drill URL --start COMMAND --clock`, which moves the service's clock."),
    ),
    "token": Suspect(
        in_errors=(
            r"(?i)(?:http|status|code)\W{1,3}40[13]\b|\b40[13] Client Error|unauthori[sz]ed|invalid_(?:grant|token)"
            r"|ExpiredSignature|expired.?(?:token|jwt|cred|session)|access denied for user|login failed for user"
            r"|authentication failed|WRONGPASS|ORA-01017"
            r"|(?:token|jwt|credentials?|session|ticket|lease|password).{0,40}expired"
        ),
        statuses=(401, 403, 407, 419, 440),
        usual_timers=(
            KnownTimer("Keycloak access token", 5 * MINUTE),
            KnownTimer("AWS RDS IAM token", 15 * MINUTE),
            KnownTimer("ASP.NET session", 20 * MINUTE),
            KnownTimer("PHP session", 24 * MINUTE),
            KnownTimer("Keycloak and Tomcat sessions", 30 * MINUTE),
            KnownTimer("AWS STS, Google and Okta access tokens", HOUR),
            KnownTimer("Salesforce session", 2 * HOUR),
            KnownTimer("Kerberos ticket on Active Directory", 10 * HOUR),
            KnownTimer("Auth0 access token", DAY),
        ),
        finding=N_("The suspect is a token, a session or a password that has expired."),
        in_plain_words=N_("The likely cause is a token: a temporary password that is still used after it has expired."),
        fix=N_(
            "Renew the credential before it expires, and read it again for each new connection. After a refusal, renew "
            "it and retry once."
        ),
        drill=N_(
            "To reproduce it, run `idlegap drill URL --start COMMAND --clock`. If another server checks the "
            "credential's age, give it a short life on staging, and drill with a longer --idle time."
        ),
    ),
    "cache": Suspect(
        in_errors=r"(?i)cache",
        statuses=(),
        usual_timers=(
            KnownTimer("Varnish default_ttl", 2 * MINUTE),
            KnownTimer("Django and Flask-Caching", 5 * MINUTE),
            KnownTimer("nginx proxy_cache_path inactive", 10 * MINUTE),
            KnownTimer("Amazon CloudFront", DAY),
        ),
        finding=N_("The suspect is a cache."),
        in_plain_words=N_(
            "The likely cause is a cache: a saved copy of some data, which runs out or holds a bad result."
        ),
        fix=N_(
            "Refresh an entry before it expires, and serve the old one until the new one is ready. Never cache the "
            "result of a lookup that failed."
        ),
        drill=N_(
            "To reproduce it, run `idlegap drill URL --start COMMAND` with --clock, which makes entries expire, and "
            "with --relay, which makes a lookup fail."
        ),
    ),
    "server": Suspect(
        in_errors=(
            r"(?i)connection refused|ECONNREFUSED|starting up|not (?:currently|yet) (?:available|accepting)|\b40613\b"
            r"|\bpaused\b|resuming|cold.?start|no (?:healthy upstream|available instance|live upstreams)"
        ),
        statuses=(503,),
        usual_timers=(
            KnownTimer("Knative stable window", MINUTE),
            KnownTimer("Neon, Aurora Serverless, Azure Container Apps", 5 * MINUTE),
            KnownTimer("Cloud Run, Render's free services", 15 * MINUTE),
            KnownTimer("IIS idle time-out, Azure App Service without Always On", 20 * MINUTE),
            KnownTimer("Heroku Eco dynos", 30 * MINUTE),
            KnownTimer("Azure SQL serverless", HOUR),
        ),
        finding=N_("The suspect is a server that goes to sleep when it is idle, and then has a cold start."),
        in_plain_words=N_("The likely cause is a server that goes to sleep when it is not used, and is slow to wake."),
        fix=N_(
            "Turn off the automatic pause, or keep one instance running. Or have the caller retry until the server is "
            "up. No setting of a connection pool can prevent this."
        ),
        drill=N_(
            "To reproduce it, run `idlegap drill URL --idle SECONDS` with a longer wait than the limit. Look for a "
            "start in the server's log at that moment."
        ),
    ),
    # `signatures.py` recognises a dead connection. This is a query that timed out, as after a silent drop.
    "connection": Suspect(
        in_errors=(
            r"(?i)during query \(.*timed out|last query|command timeout|execution timeout"
            r"|Timeout (?:during reading|in IO)|Connection is not available, request timed out"
        ),
        statuses=(),
        usual_timers=KNOWN_TIMERS,
        finding=N_("The suspect is a connection that the network drops without telling either end."),
        in_plain_words=N_(
            "The likely cause is a connection between two systems, which is still used after it was closed."
        ),
        fix=N_(
            "Have the pool replace idle connections sooner than the cut-off. A check before each use is not enough, "
            "because the check hangs too."
        ),
        drill=N_("`idlegap probe` shows whether the network drops connections silently."),
    ),
}
