"""Groups requests by route, and recognises health checks and static files."""

import polars as pl

PROBES = "health checks and files"  # the route of all such requests
# Paths and callers that check a service's health, and files that are served from disk.
PROBE_NAMES = (
    *("health", "healthz", "health[_\\-]?check", "heartbeat", "ping", "ready", "readyz", "readiness", "live", "livez"),
    *("liveness", "alive", "metrics", "actuator", "prometheus", "server-status", "nginx_status"),
)
STATIC_SUFFIXES = ("js", "css", "map", "png", "jpe?g", "gif", "svg", "ico", "webp", "woff2?", "ttf", "txt")
_PROBE_PATH = (
    rf"(?i)^[^?]*(?:/_{{0,2}}(?:{'|'.join(PROBE_NAMES)})_{{0,2}}(?:[ /?]|$)"
    rf"|\.(?:{'|'.join(STATIC_SUFFIXES)})(?:[ ?]|$))"
    r"|^(?:[A-Z]+ )?/(?:status|up|static/.*|assets/.*)(?:[ ?]|$)"
)
PROBE_CALLERS = (
    *("kube-probe", "HealthChecker", "GoogleHC", "Health Check", "Health-Check", "Envoy/HC", "Load Balancer Agent"),
    *("Pingdom", "UptimeRobot", "Prometheus", "Blackbox", "Zabbix", "check_http"),
)


def _is_probe(path: pl.Expr, line: pl.Expr) -> pl.Expr:
    """Return whether a request is a health check or fetches a static file, judged by its path or its caller.

    `path` may start with the HTTP method. `line` is searched for the names of monitoring tools.
    """
    return path.str.contains(_PROBE_PATH) | line.str.contains("|".join(PROBE_CALLERS))


def _route_of(path: pl.Expr) -> pl.Expr:
    """Return a path up to its first word after any /api/v1, so that the result holds no id or secret.

    For example, `/api/v1/orders/42?token=x` gives `/api/v1/orders`.
    """
    return path.str.extract(r"/(?:api/|v[0-9]{1,2}/)*[A-Za-z_]{0,20}", 0)


def route_columns(path: pl.Expr, caller: pl.Expr) -> dict[str, pl.Expr]:
    """Return the `route` and the `depth` of each request. `caller` is a text that holds its user agent."""
    is_a_probe = _is_probe(path, caller.fill_null("")) & path.is_not_null()
    return {
        "route": pl.when(is_a_probe).then(pl.lit(PROBES)).otherwise(_route_of(path)),
        "depth": path.str.count_matches("/", literal=True),
    }
