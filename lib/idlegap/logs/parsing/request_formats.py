"""The formats in which programs log their requests. Each is one row of `FORMATS`.

A format's patterns name these groups:

- `path` and `status`, which every request has. A status of 0, -1 or a dash means that no answer was sent.
- `worker`, the process or the server that took the request.
- The duration, under the name of its unit: `seconds`, `millis`, `micros` or `nanos`. A text that has its own unit,
  such as `1.2ms`, is a `duration`. A number whose unit is not certain is `bare`.
- `bytes`, the size of the answer.
- `start`, an ISO time at which the request began, if the line's own time is the end.
- `task`, in place of `path`, for the name of a background job.
- `id`, in a format that logs a request's start and its outcome on separate lines. The start has the `path`, and the
  outcome has the `status`. Each is a row of its own, with `is_half` set.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from idlegap.core.patterns import with_ascii_boundaries
from idlegap.logs.answers import TO_BE_RETRIED
from idlegap.logs.parsing.fields import IN_A_NAME, Field, in_search_order, loosest


@dataclass(frozen=True)
class RequestFormat:
    """One way to log a request."""

    name: str
    pattern: str  # recognises the line
    fields: tuple[str | Field, ...] = ()  # the parts that may be anywhere in the line, or absent
    dated_at_start: bool = False  # most programs stamp the line when the request ends
    is_half: bool = False  # the line is only a request's start, or only its outcome
    status: int | None = None  # stands in where the pattern itself says how the attempt ended
    dead_connection: str | None = None  # matches where the proxy says that the server's connection ended under it

    @cached_property
    def parts(self) -> dict[str, str | Field]:
        """All that is looked for in a line, each under a pattern that says whether the line has it at all."""
        return {loosest(part): part for part in (self.pattern, *self.fields, *_ANY_FORMATS_FIELDS)}

    def patterns(self, matches: Callable[[str], object]) -> tuple[str, ...]:
        """Return the patterns for the parts that some lines have. The first that finds a field decides."""
        return in_search_order(tuple(part for pattern, part in self.parts.items() if matches(pattern)))


METHOD = "(?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS)"
_STATUS = r"(?P<status>[1-5][0-9]{2}\b|0{1,3}\b|-1\b|-\B|null\b)"
_PATH = r'(?:[a-z]+://[^/ "]*)?(?P<path>/[^ "\x27\\]*)'
HTTP_LINE = rf'\\?"{METHOD} {_PATH}[^"]* HTTP/[0-9.]+\\?"'
OUTGOING = r'https?://\S+ "[A-Z]+ /'  # urllib3 logs the calls that a program makes in the same form
_ADDRESS = r"(?P<worker>[0-9.]+:[0-9]+)"
_AWS_REQUEST = (
    rf"(?:{_ADDRESS}|-) -?[0-9.]+ (?P<seconds>-?[0-9.]+) -?[0-9.]+ {_STATUS} \S+ \S+ (?P<bytes>\S+) {HTTP_LINE}"
)
_WITH_ITS_UNIT = r"(?P<duration>(?:[0-9]+h)?(?:[0-9]+m)?(?:[0-9]+,)*[0-9.]+ ?(?:ns|[µu]s|ms|s))"
# A whole value, so neither the year of a date nor the 250 of `250ms`. JSON writes a small one as 8.9e-05.
_NUMBER, _ITS_END = "(?:[0-9]+,)*[0-9.]+(?:[eE][+-]?[0-9]+)?", "(?:[^0-9A-Za-zµ_./:-]|$)"
_NUMBER_AND_UNIT = rf"{_WITH_ITS_UNIT}(?:[^\w=-]|$)"  # in `took=30 ns=shop`, the word is the next field's name
_IN_SECONDS = "rt|request_time|duration_s|duration_seconds"
_IN_MILLIS = "responseTime|(?:duration|response_time|latency|elapsed)_ms|durationMs"
_IN_MICROS = "duration_us|request_time_us"
_NAMED_DURATIONS = (
    Field(f"{_IN_SECONDS}|{_IN_MILLIS}|{_IN_MICROS}", _NUMBER_AND_UNIT),  # its own unit outweighs its name's
    Field(_IN_SECONDS, f"(?P<seconds>{_NUMBER}){_ITS_END}"),
    Field(_IN_MILLIS, f"(?P<millis>{_NUMBER}){_ITS_END}"),
    Field(_IN_MICROS, f"(?P<micros>{_NUMBER}){_ITS_END}"),
    Field("duration|latency|elapsed|took|service|response_time", _NUMBER_AND_UNIT),
)
# nginx and gunicorn are often told to append the seconds, with three or six decimals.
# Apache's and Tomcat's %D is a whole number.
_COMMON_DURATIONS = (
    *_NAMED_DURATIONS,
    r'" (?:[0-9]+ ){0,2}(?P<seconds>[0-9]{1,5}\.[0-9]{3,6})(?: |$)',
    r'HTTP/[0-9.]+" [0-9]{3} [0-9-]+ (?:"[^"]*" "[^"]*" )?(?P<bare>[0-9]+)$',
)
_SIZE_NAME = r"(?:body_|response_|res_)?(?:bytes|size)(?:_sent|_out)?|responseSize|DownstreamContentSize"
# These are looked for in a line of any format.
_ANY_FORMATS_FIELDS = (
    rf"\b(?P<method>{METHOD})\b",
    r'HTTP/[0-9.]+\\?" [0-9]{3} (?P<bytes>[0-9]+)(?: "[^"]*" "(?P<agent>[^"]*)")?',
    r'"res": ?\{.*"content-length": ?"?(?P<bytes>[0-9]+)',
    Field(_SIZE_NAME, "(?P<bytes>[0-9]+)"),
    r" [1-5][0-9]{2} (?:[0-9.]+ ms - (?P<bytes>[0-9]+)$)",  # morgan's `dev`
    r" [1-5][0-9]{2} (?P<bytes>[0-9]+) - [0-9.]+ ms$",  # morgan's `tiny`
    r'(?i:user[_-]?agent)"? ?[:=] ?\[?"(?P<agent>[^"]*)"',
    r'(?:HTTP/[0-9.]+"|" [0-9]{3} - "[^"]*") "(?P<agent>[^"]*)"',
    r'(?:^|[ "=(\[]|::ffff:)(?P<address>[0-9]{1,3}(?:\.[0-9]{1,3}){3}'
    r"|(?:[0-9a-f]{1,4}:){0,6}[0-9a-f]{0,4}::[0-9a-f:]+|(?:[0-9a-f]{1,4}:){7}\w+)",
    r"^(?P<address>[\w.-]+) - [\w-]+ \[",  # a server may look up its callers' names
)
_STATUS_WORD = "(?:status|status_?[cC]ode|response_code|DownstreamStatus)"
_STATUS_NAME = (
    f"(?:(?:http(?:Request|Response)?|response|resp?)[._](?:(?:request|response|resp?|server|upstream)[._]){{0,2}})?"
    f"{_STATUS_WORD}"
)
_PATH_NAME, _METHOD_AND_PATH = "request|uri|path|url|route|RequestPath|requestUrl", rf"(?:[A-Z]+ )?{_PATH}"
_PATH_FIELDS = (
    Field(rf"(?:(?:http|req|url){IN_A_NAME}*[._])?(?:{_PATH_NAME})", _METHOD_AND_PATH),
    Field(rf"{IN_A_NAME}*[._](?:{_PATH_NAME})", _METHOD_AND_PATH, is_a_last_resort=True),  # such as referer_url
)
_FIELDS = (
    # Of two statuses, such as one in `res` and one beside it, a failure comes first and a missing answer last.
    Field(_STATUS_NAME, r"(?P<status>5[0-9]{2})\b"),
    Field(_STATUS_NAME, r"(?P<status>[1-4][0-9]{2})\b"),
    Field(_STATUS_NAME, _STATUS),
    Field(rf"(?:http|res){IN_A_NAME}*[._]{_STATUS_WORD}", _STATUS, is_a_last_resort=True),  # such as http.client.status
    *_PATH_FIELDS,
    r'"(?:pid|upstream_addr|upstream_host|ServiceAddr)" ?: ?"?(?P<worker>[\w.:<>-]+)',
    Field("start_time|StartUTC", r"(?P<start>[0-9-]{10}T[0-9:.]+Z)"),
    *_NAMED_DURATIONS,
)
_ANY_DURATION = (rf"[ (]{_WITH_ITS_UNIT}(?:\W|$)",)
_BARE_PATH = r"(?P<path>/\S*)"
# Rails tags its lines with the request's id only if it is told to. Otherwise the process has to serve as the id.
_RAILS = (r"\[(?P<id>[0-9a-f-]{8,36})\] ", r" #(?P<worker>[0-9]+)\] ")
_FASTIFY = r'"pid":(?P<worker>[0-9]+),"hostname":"[^"]*","reqId":"(?P<id>[^"]*)",'
_STRUCTLOG = (Field("request_id", r"(?P<id>[\w-]+)"),)
_CELERY = r"\bTask (?P<task>[\w.]+)\[[\w-]+\]"
_CELERY_WORKER = (r"/(?P<worker>\w*PoolWorker-[0-9]+)\]",)

# Every line of a format has one of these words. Searching for them first spares most other lines the patterns.
ANY_FORMAT = with_ascii_boundaries(
    rf"\b(?:{METHOD}|Completed|RoutingError|Task|reqId|request_(?:started|finished|failed))\b"
)
# In these formats a line without a time may be a request's outcome, though it was joined to the record before it.
UNTIMED_OUTCOME = r"\n[^\n]{0,120}(?:Completed [1-5][0-9]{2} |ActionController::RoutingError)"

# The first row that matches a line decides.
FORMATS = (
    RequestFormat(
        "AWS Application Load Balancer",
        rf" app/\S+ \S+ {_AWS_REQUEST}",
        (r'" -?[0-9]+ (?P<start>[0-9-]{10}T[0-9:.]+Z)',),
        dead_connection=r":[0-9]+ [0-9.]+ -?[0-9.]+ -1 502 - ",  # it sent the request, and the target gave no status
    ),
    RequestFormat("AWS Classic Load Balancer", _AWS_REQUEST, dated_at_start=True),
    RequestFormat(
        "Envoy and Istio",
        rf'Z\] {HTTP_LINE} {_STATUS} \S+ (?:\S+ \S+ "[^"]*" )?[0-9]+ (?P<bytes>[0-9]+) (?P<millis>[0-9]+) ',
        (f'.*"{_ADDRESS}"',),  # the last one, since the host that was asked for may be an address too
        dated_at_start=True,
        dead_connection=r'" 50[23] (?:\w+,)*UC\b',
    ),
    RequestFormat("Traefik", rf'{HTTP_LINE} {_STATUS} .*" [0-9]+ .*" (?P<millis>[0-9]+)ms$', dated_at_start=True),
    RequestFormat("nginx, Apache, gunicorn, uvicorn, Django, Tomcat", f"{HTTP_LINE} {_STATUS}", _COMMON_DURATIONS),
    RequestFormat(
        "HAProxy",
        rf' (?P<worker>\S+/\S+) (?:-?[0-9]+/){{4}}\+?(?P<millis>[0-9]+) {_STATUS} \+?(?P<bytes>[0-9]+)[^"]*{HTTP_LINE}',
        dated_at_start=True,
        dead_connection=r" 502 [0-9]+ \S+ \S+ SH",
    ),
    RequestFormat("Gin", rf'\[GIN\] [^|]*\| *{_STATUS} *\| *{_WITH_ITS_UNIT} *\|[^|]*\| *{METHOD} +"?{_PATH}'),
    RequestFormat(
        "IIS",
        rf"^\S+ \S+ (?:\S+ ){{1,3}}{METHOD} {_PATH} .* (?P<status>[1-5][0-9]{{2}}) [0-9]+ [0-9]+ (?:[0-9]+ [0-9]+ )?"
        r"(?P<millis>[0-9]+)(?: [^ ]*[^0-9 ][^ ]*)*$",
    ),
    RequestFormat(
        "uWSGI",
        rf"\[pid: (?P<worker>[0-9]+)\|.*\] {METHOD} {_PATH} => generated (?P<bytes>[0-9]+) bytes "
        rf"in (?P<millis>[0-9]+) msecs .*\(HTTP/[0-9.]+ {_STATUS}",
        dated_at_start=True,
    ),
    RequestFormat("Rails, a start", rf'\bStarted {METHOD} "{_PATH}[^"]*" for ', _RAILS, is_half=True),
    RequestFormat("Rails, an outcome", rf"\bCompleted {_STATUS} [\w ]*in (?P<millis>[0-9.]+)ms", _RAILS, is_half=True),
    RequestFormat("Rails, no such route", "ActionController::RoutingError", _RAILS, is_half=True, status=404),
    RequestFormat(
        "Fastify, a start",
        rf'{_FASTIFY}"req":\{{"method":"{METHOD}","url":"{_PATH}.*"msg":"incoming request"',
        is_half=True,
    ),
    RequestFormat(
        "Fastify, an outcome",
        rf'{_FASTIFY}"res":\{{"statusCode":{_STATUS}.*"responseTime":(?P<millis>[0-9.]+)',
        is_half=True,
    ),
    RequestFormat("Fastify's other lines, which may quote a request", r'"hostname":"[^"]*","reqId":'),
    RequestFormat("django-structlog, a start", r'[ "]request_started[ "]', (*_STRUCTLOG, *_PATH_FIELDS), is_half=True),
    RequestFormat(
        "django-structlog, an outcome",
        r'[ "]request_finished[ "]',
        (*_STRUCTLOG, Field("code", _STATUS)),
        is_half=True,
    ),
    RequestFormat("django-structlog, an exception", r'[ "]request_failed[ "]', _STRUCTLOG, is_half=True, status=500),
    RequestFormat("Celery, a success", rf"{_CELERY} succeeded in (?P<seconds>{_NUMBER})s", _CELERY_WORKER, status=200),
    RequestFormat("Celery, a failure", rf"{_CELERY} raised ", _CELERY_WORKER, status=500),
    RequestFormat("Celery, a retry", rf"{_CELERY} retry: ", _CELERY_WORKER, status=TO_BE_RETRIED),
    # These give a bare number as the duration, each in a unit of its own.
    RequestFormat("Echo", r'"latency":(?P<nanos>[0-9]+),"latency_human"', _FIELDS),
    RequestFormat("Echo 5", r'(?:"msg":"|msg=)REQUEST(?:_ERROR)?\b.*latency"?[:=](?P<nanos>[0-9]+)[,}]', _FIELDS),
    RequestFormat("Traefik as JSON", r'"DownstreamStatus":.*"Duration":(?P<nanos>[0-9]+)', _FIELDS),
    RequestFormat(
        "Envoy as JSON",
        '"response_flags"',
        (*_FIELDS, Field("duration", "(?P<millis>[0-9]+)")),
        dead_connection=Field("response_flags", r"(?:\w+,)*UC\b").at_any_depth,
    ),
    RequestFormat("Caddy", rf'"http\.log\.access.*"duration": ?(?P<seconds>{_NUMBER})', _FIELDS),
    RequestFormat(
        "JSON, or name=value",
        rf"""(?:["']|(?:^|[^?&\w.]){IN_A_NAME}*=){METHOD}(?:["' ]|$)""",  # and not /a?_method=PUT
        (*_FIELDS, Field("latency", r"(?P<seconds>[0-9]+\.[0-9]+)[,}]")),
    ),
    # A program's own calls to other services have whole URLs, and so do not match these.
    RequestFormat("A status, then a request", rf" (?P<status>[1-5][0-9]{{2}}) {METHOD} {_BARE_PATH}", _ANY_DURATION),
    RequestFormat(
        "A request, then a status",
        rf" {METHOD} {_BARE_PATH} (?:[-=>]+ )?(?P<status>[1-5][0-9]{{2}})(?: |$)",
        _ANY_DURATION,
    ),
)
