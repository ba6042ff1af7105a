"""The proxies and the web servers, with their settings and their fixes."""

from idlegap.core.clients.records import IN_THE_OPTIONS, JAVASCRIPT, Client, Fix
from idlegap.core.display.language import N_
from idlegap.core.timers import TimerSetting
from idlegap.core.units import MILLISECONDS, NGINX_UNITS, SECONDS

_START_SCRIPTS = r"Procfile|.*Dockerfile.*|.*\.(?:sh|service|ya?ml|conf|ini)"

_STARTS_FASTIFY = r"""\b[fF]astify(?:['"]\))?\("""

PROXIES = (
    Client(
        "nginx upstream",
        role="proxy",
        protocol="http",
        settings=(TimerSetting("keepalive_timeout", "lifetime", NGINX_UNITS, 60, zero_is_off=False),),
        fixes={"close": Fix("keepalive_timeout ${milliseconds}ms;", is_tested=False)},
        where=N_("It goes in the upstream block."),
    ),
    Client(
        "AWS Application Load Balancer",
        role="proxy",
        protocol="http",
        file_names=r".*\.tf",
        in_files=r"""resource "aws_a?lb" (?![^}]*"(?:network|gateway)")""",
        settings=(TimerSetting("idle_timeout", "lifetime", SECONDS, 60),),
        fixes={"close": Fix("idle_timeout = $seconds", False, N_("It also ends any request that takes longer."))},
        where=N_("It goes in the aws_lb resource."),
    ),
)

# A web server must keep an idle connection open for longer than the proxy in front of it does.
WEB_SERVERS = (
    Client(
        "gunicorn",
        role="web server",
        file_names=rf"gunicorn.*\.py|{_START_SCRIPTS}",
        # Its default worker, sync, closes each connection after one request, so it leaves none idle.
        in_files=r"""(?m)(?:\bgunicorn\b(?:.|\\\n)*(?:-k|--worker-class|--threads)\b|^worker_class|^threads)(?!\W+(?:sync|1)\b)""",
        settings=(TimerSetting("keepalive", "server", SECONDS, 2),),
        fixes={"close": Fix("keepalive = $longer_seconds")},
        where=N_("It goes in gunicorn.conf.py. On the command line, it is --keep-alive."),
    ),
    Client(
        "uvicorn",
        role="web server",
        file_names=rf".*\.py|{_START_SCRIPTS}",
        in_files=r"""\buvicorn(?:\.run\(|["', ]+[^\n]*?\b[A-Za-z_][\w.]*:[A-Za-z_]\w*)""",
        settings=(TimerSetting("timeout-keep-alive", "server", SECONDS, 5),),
        fixes={"close": Fix("--timeout-keep-alive $longer_seconds")},
        where=N_("It goes on uvicorn's command line. In uvicorn.run(), it is timeout_keep_alive."),
    ),
    Client(
        "Node.js",
        role="web server",
        file_names=JAVASCRIPT,
        in_files=r"\b(?:app|server)\.listen\(|\bhttps?\.createServer\(",
        settings=(TimerSetting("keepAliveTimeout", "server", MILLISECONDS, 5),),
        # On Express's app, the setting does nothing. On an HTTP agent, it is for outgoing calls.
        before_a_setting=r"(?i:server|srv)\w*(?:\(\))?!?\.|createServer\(\s*\{[^{}]*",
        not_beside=_STARTS_FASTIFY,
        each_server=r"\.listen\(",
        fixes={"close": Fix("server.keepAliveTimeout = $longer_milliseconds;")},
        where=N_("It goes after the call to createServer() or listen(), whose result is called server here."),
    ),
    Client(
        "Fastify",
        role="web server",
        file_names=JAVASCRIPT,
        in_files=_STARTS_FASTIFY,
        settings=(TimerSetting("keepAliveTimeout", "server", MILLISECONDS, 72),),
        before_a_setting=rf"\.server\.|{_STARTS_FASTIFY}\s*\{{[^{{}}]*",
        fixes={"close": Fix("keepAliveTimeout: $longer_milliseconds,")},
        where=IN_THE_OPTIONS,
        place="Fastify()",
    ),
    Client(
        "uWSGI",
        role="web server",
        file_names=_START_SCRIPTS,
        in_files=r"\bhttp-keepalive\b(?=[ =]+\d)",
        settings=(TimerSetting("http-keepalive", "server", SECONDS),),
        fixes={"close": Fix("http-keepalive = $longer_seconds")},
        where=N_("It goes in uWSGI's ini file."),
    ),
)
