"""The patterns that give a log record its kind.

The first signature that matches decides, so errors that only look like a dead connection are listed before those that
are one.
"""

from dataclasses import dataclass, replace
from functools import cache

from idlegap.core.case import Logs
from idlegap.core.patterns import with_ascii_boundaries
from idlegap.logs.attempts import DATABASE
from idlegap.logs.observations import FAILED_VALIDATION, RESET_IN_UNKNOWN_CODE, WORKER_START, Kind
from idlegap.logs.parsing.error_text import ANY_BACKEND, BACKENDS


@dataclass(frozen=True)
class Signature:
    """A named pattern, and the kind that it gives to a record that matches."""

    name: str
    kind: Kind
    pattern: str
    needs: str | None = None  # must match too, anywhere in the record
    unless: str | None = None  # must not match anywhere in the record
    backend: str | None = DATABASE  # None if the backend must be inferred from the rest of the record


def _any(*patterns: str) -> str:
    return "|".join(patterns)


# Resets that are not failed attempts: those of incoming connections, and of Logstash outputs, which retry forever.
_NOT_OUR_CALL = (
    r"(?i:outputs\.(?:elastic|open)search|inputs\.(?:beats|tcp|http)|logstash\.beats|ClientAbort|Manticore"
    r"|UnreadablePost|while sending (?:response )?to client|upstream: .(?:fastcgi|uwsgi):"
    r"|while (?:reading client|waiting for request|SSL handshaking)|(?:pipe|reset) (?:from|by) \(?.?[0-9]|sshd"
    r"|during processing of request|Socket error processing request|handshake error from|abortIncoming|clientError"
    r"|AsyncRequestNotUsable|ServletOutputStream|jetty\.io\.EofException|client (?:has )?disconnected|uwsgi_response"
    r"|\[preauth\]|closing transport|superfluous|prematurely closed connection, so)"
)
# MariaDB and MySQL put a thread's number, or the time, before the level.
_SERVER_LINE = r"\[(?:Note|Warning|System)\]|(?:^| )[0-9:]+ \[ERROR\] "
# PostgreSQL as plain text, CSV or JSON, and PgBouncer. A client that quotes the server has an error's name before it.
POSTGRES_LINE = _any(
    r"\A[^\n]*\b(?:LOG|DETAIL|HINT|STATEMENT|CONTEXT):  ",
    r"\A(?:[0-9-]{10}[ T][0-9:.]{8,15} ?(?:UTC|MSK|[A-Z]{2,4}T|Z|[+-][0-9:]{2,5})|\[[\w-]+\]|(?:pid|user|db)=\S*)"
    r'(?:[ :,-]*(?:\[[^\]\n]*\]|\w+ = (?:"[^"]*"|\w+)|\w+="[^"]*"|[\w.@(),=:\[\]/-]*[0-9@=][\w.@(),=:\[\]/-]*'
    r"|[a-z_]+))*?[ :-]*(?:FATAL|PANIC|ERROR|WARNING):  ",
    r"\A[^\n]*,(?:LOG|FATAL|PANIC|ERROR),[0-9A-Z]{5},",
    r'\A\{.*"error_severity" ?:',
    r"\A[^\n]{0,60}\b(?:LOG|WARNING|ERROR) [CS]-0x[0-9a-f]+: ",
)
_QUOTED_BY_A_CLIENT = r"\A[^\n]*(?:[a-z]Error|Exception|PG::|SQLSTATE\[|\bpq: )[^\n]*(?:FATAL|ERROR):  "
_RESET = (
    r"[Cc]onnection reset|ECONNRESET|EPIPE|[Bb]roken pipe|read ETIMEDOUT|forcibly closed|read: connection timed out"
    r"|timed out \(Read failed\)|\[Errno 110\]|ConnectionReset|BrokenPipe|reset by peer"
)
# An open connection that ends where more was expected. The end of a file or of a JSON text is worded much the same.
_UNEXPECTED_END = _any(
    r"(?i)(?:ssl|tls)[^\n]{0,40}unexpected.eof|SSLEOFError|EOF occurred in violation",
    r"(?:connection|socket) (?:was |has been )?(?:unexpectedly closed|closed unexpectedly)",
    r"(?:connection|socket) (?:was |has been )?(?:closed|terminated) by (?:the )?(?:peer|server|remote|foreign)",
    r"error reading from server: EOF|Remote end closed connection",
)
_CUT = f"{_RESET}|(?:{_UNEXPECTED_END})"
# The first line of a record says that the client will try again. That is no failure yet.
WILL_RETRY = r"\A[^\n]*(?i:\bretrying\b|\bwill (?:retry|reconnect)|\breconnecting\b|\bretry(?::| in )|trying again)"
_GAVE_UP = r"\A[^\n]*(?i:\bnot retrying|giving up|exhausted|max(?:imum)?.retries|after retrying)"
# A field that gives the outcome of a request, with a value that means failure.
FAILED_OUTCOME = _any(
    r'(?i:\b(?:outcome|status|result|state)"? ?[:=] ?"?(?:fail|error|timeout|timed.out))',
    r'(?i:\b(?:failed|error)"? ?[:=] ?"?true|\b(?:success|succeeded|ok)"? ?[:=] ?"?false)',
    r'(?i:(?:\b|_)status_?(?:code)?"? ?[:=] ?"?5[0-9]{2}\b)',
    r'"(?:error|exception)" ?: ?(?:"[^"]|\{ ?")|"_[a-z]+(?:failure|exception)"',
)
# Logstash logs trouble at WARN or above. Lower levels only look like trouble, as when they quote settings.
_LOGSTASH_ROUTINE = r'\A[^\n]{0,40}\[(?:TRACE|DEBUG|INFO) *\] ?\[|"level" ?: ?"(?:TRACE|DEBUG|INFO)", ?"loggerName"'
_NONE_FAILED = r'\A[^\n]*(?i:\b(?:0|no) (?:\w+ )?fail|\bfail(?:ed|ure)"? ?(?:=>|[:=]) ?"?(?:0\b|false|null))'
_NODE_CLOSE = r"PROTOCOL_CONNECTION_LOST|Connection lost: The server closed|read ECONNRESET|because of inactivity"

_REFUSAL = r"\A[^\n]*(?:Could not index event|Failed action|Events could not be indexed and routing to DLQ)"
_REFUSED_ACTION = r'action"?(?:=>|: ?)\['

SIGNATURES = (
    # These come first because they quote the document, whose text could match any signature below.
    Signature("nothing to delete", Kind.IGNORED, _REFUSAL,
              needs=rf'status"?(?:=>|: ?)404\b.*{_REFUSED_ACTION}"delete"'),
    Signature("a newer version is there", Kind.IGNORED, _REFUSAL,
              needs="is higher (?:or equal to|than) the one provided"),
    Signature("refused by the index", Kind.REJECTED, _REFUSAL),
    Signature("no tracking column", Kind.UNTRACKED, "tracking_column not found in dataset"),
    *(Signature(name, kind, pattern, needs=POSTGRES_LINE, unless=_QUOTED_BY_A_CLIENT) for name, kind, pattern in (
        ("server idle close", Kind.SERVER_IDLE_CLOSE, r"idle-session timeout|\b57P05\b|client_idle_timeout"),
        ("server restart", Kind.SERVER_RESTART,
         r"database system is (?:ready to accept|shut down)|received \w+ shutdown request"),
        ("server abort", Kind.SERVER_ERROR, _any(
            r"\b(?:FATAL|PANIC|ERROR)[:,\" ]", "could not (?:receive data from|send data to) client",
            "unexpected EOF on client", "pooler error")),
        ("server's routine", Kind.IGNORED, POSTGRES_LINE),
    )),
    Signature("oversized packet", Kind.OVERSIZED, _any(
        "packet bigger than", "PacketTooBig", "Packet for query is too large", "ER_NET_PACKET_TOO_LARGE",
        "(?:greater|larger) than (?:the )?'?max_allowed_packet", "packet for query is too large")),
    Signature("server idle close", Kind.SERVER_IDLE_CLOSE, _any(
        r"Aborted connection \d+ .*(?:Got timeout reading|because of inactivity)",
        r"'wait_timeout' period of \d+ seconds was exceeded"), unless="user: 'unauthenticated'"),
    Signature("server idle close", Kind.SERVER_IDLE_CLOSE, "missed heartbeats from client", backend="RabbitMQ"),
    Signature("server abort", Kind.SERVER_ERROR, _any(
        r"Aborted connection \d+", "Access denied for user", "Got (?:an error|timeout) (?:reading|writing) comm",
        "Too many connections", r"\[Repl\].*Lost connection", "Slave I/O.*Lost connection",
        "Error reading packet from server"), needs=_SERVER_LINE),
    Signature("server restart", Kind.SERVER_RESTART, _any(
        "ready for connections", "Normal shutdown", "Shutdown complete", r"Starting MariaDB \d", "Received SHUTDOWN",
        "starting as process"), needs=_SERVER_LINE, unless="X Plugin"),
    Signature("client start", Kind.CLIENT_START, _any(
        "Starting Logstash", r"Pipeline (?:\S+ )?started", " - Start completed", r"Started \w+ in [\d.]+ seconds",
        "Server startup in", "Starting gunicorn", r"celery@\S+ ready", "Application started. Press")),
    Signature(WORKER_START, Kind.CLIENT_START, r"Booting worker with pid|Started server process \["),
    Signature("pool housekeeping", Kind.IGNORED, r" - Closing connection \S+: \("),
    Signature("an earlier error, quoted", Kind.IGNORED, r'"job" ?: ?\{.*"error_message"'),
    Signature("pool invalidated", Kind.RECOVERED, "Disconnection detected on checkout|IJ000621"),
    Signature(FAILED_VALIDATION, Kind.RECOVERED, "Failed to validate connection"),
    Signature("caught by the pool", Kind.RECOVERED, _any(
        "closing bad idle connection", "[Pp]ool pre-ping on connection .* failed",
        "discard long time none received connection", "IJ030027", "failed Connection test")),
    Signature("output retried", Kind.RECOVERED, _any(_RESET, "failed to respond"),
              needs=r"\A[^\n]*outputs\.(?:elastic|open)search[^\n]*(?:Marking url as dead|to be unreachable)"),
    Signature("output retried", Kind.RECOVERED, r"(?i)failed to publish events.*(?:reset|broken pipe|EOF)"),  # Beats
    Signature("broker reconnected", Kind.RECOVERED, _any(
        "Connection to broker lost. Trying to re-establish", "Restarting Consumer@", "Connection is going to recover")),
    Signature("failed connect", Kind.LOOK_ALIKE, _any(
        "has not received any packets", "Could not connect to", "Can't connect to",
        r"Unable to connect to (?:any|data)", "Could not create connection to database", "Socket fail to connect",
        "Exception during pool initialization",
        "reading (?:initial communication|authorization|greeting) packet", "at 'handshake", "Access denied for user",
        "Too many connections", "Sequel::DatabaseConnectionError", r"SQLSTATE\[\w+\] \[\d+\]", "ORA-125[0-9]{2}",
        r"(?:PDO::__construct|mysqli?(?:_real)?_connect|mysqli::(?:__construct|real_connect))\(\)",
        "in _get_server_information", "in _request_authentication", "Network Adapter could not establish",
        "The connection attempt failed", "TCP/IP connection to the host", "could not connect to server",
        r"connection to server (?:at|on) .* failed", "while establishing a connection", "Connect Timeout expired",
        "Connection is not available, request timed out", "Unable to acquire JDBC Connection",
        "ConnectionImpl.createNewIO", "Couldn't connect to server", "Mysql2::Client#connect",
        "T4CConnection.logon", "could not establish a secure connection", "pre-login handshake",
        "Timeout acquiring a connection", "mysql2/client.rb.* .connect'")),
    Signature("refused connect", Kind.LOOK_ALIKE, _any(
        "[Cc]onnection refused", "ECONNREFUSED", "connect ETIMEDOUT", "[Cc]onnect timed out", "UnknownHostException",
        "ENOTFOUND", "EAI_AGAIN", "It was not possible to connect to the redis",
        "SSLHandshakeException", "no such host", "Could not get a resource from the pool", "MongoSocketOpenException",
        "ServerSelectionTimeout", "MongoServerSelectionError", "NewConnectionError", "Unable to connect to Redis",
        r"Error -?\d+ connecting to"), needs=ANY_BACKEND, unless=_NOT_OUR_CALL),
    Signature("query timed out", Kind.LOOK_ALIKE, _any(
        r"during query \((?:The read operation )?timed out", "Timeout waiting for a response from the last query",
        "Command Timeout expired", "Execution Timeout Expired", "Statement cancelled due to timeout",
        "TimeoutException: Timeout (?:during reading attempt|in IO operation)", "MySqlException.*Timeout expired")),
    Signature("other cause", Kind.ERROR, _any(
        "Deadlock found", "deadlock detected", "deadlock victim", "Lock wait timeout", "error in your SQL syntax",
        "SQLSyntaxError", "Query execution was interrupted", "Duplicate entry", "Unknown column",
        "syntax error at or near", "Table '[^']*' doesn't exist", "canceling statement due to",
        "Data too long for column", "conflict with recovery", "idle-in-transaction timeout",
        "IdleInTransactionSessionTimeout")),
    Signature("retried", Kind.RECOVERED, _any(
        _CUT, "[Ss]erver has gone away", "Lost connection to", "link failure", "RemoteDisconnected",
        "NoHttpResponse", "failed to respond", "server closed the connection", "socket hang up",
        "(?i:connection (?:to \\S+ )?(?:was )?(?:lost|closed)|lost (?:the )?connection|StreamLost)"),
              needs=WILL_RETRY, unless=_any(_GAVE_UP, "jdbc_?streaming")),
    Signature("closed while unused", Kind.CLOSE_NOTICE, _NODE_CLOSE,
              needs=r"(?s)at (?:TCP|Socket|TLSWrap|TLSSocket|Protocol|Packet)\b.*fatal: true",
              unless=r"\.(?:query|execute)\b|\bsql: "),
    Signature("socket timeout", Kind.VAGUE, "Read timed out|SocketTimeoutException", needs=BACKENDS[DATABASE],
              unless="last packet successfully received"),
    Signature("closed state", Kind.DEAD, "connection is in closed state|Cannot enqueue \\w+ after fatal error"),
    Signature("bad connection", Kind.DEAD, "driver: bad connection"),
    Signature("link failure", Kind.DEAD, _any(
        "Communications link failure", "Communication link failure", "CommunicationsException",
        "last packet successfully received", "No operations allowed after connection closed",
        r"marked as broken because of SQLSTATE\((?:08|57P)", "DatabaseDisconnectError",
        r"\(conn=\d+\) (?:Socket error|Connection (?:reset|is closed|timed out|was killed)|Broken pipe|unexpected end)",
        "socket was closed by server")),
    Signature("gone away", Kind.DEAD, _any(
        "[Ss]erver has gone away", "Lost connection to (?:MySQL |MariaDB )?server", "because of inactivity",
        "PROTOCOL_CONNECTION_LOST", "Connection lost: The server closed", "Error while sending \\w+ packet",
        "MySQL client is not connected", "MySQL Connection not available", "TRILOGY_CLOSED_CONNECTION",
        r"InterfaceError:? ?\(0, ''\)", "Connection was killed", "Server has closed the connection")),
    Signature("go driver", Kind.DEAD,
              r"\[mysql\] .*(?:unexpected EOF|broken pipe|connection reset|timed out)|invalid connection\b",
              unless="invalid connection (?:string|option|param)"),
    Signature(".NET driver", Kind.DEAD, _any(
        "Failed to read the result set", "Expected to read 4 header bytes", "Reading from the stream has failed",
        "A transport-level error has occurred", "Exception while (?:reading from|writing to) stream",
        "Connection must be valid and open", "The connection is broken and recovery")),
    Signature("PostgreSQL", Kind.DEAD, _any(
        "I/O error occurr?ed while sending to the backend", "server closed the connection unexpectedly",
        "terminating connection due to", "SSL SYSCALL error", "SSL connection has been closed unexpectedly",
        "This connection has been closed", "Connection terminated unexpectedly",
        "InterfaceError: connection already closed", "could not receive data from server",
        r"(?:Operational|Interface|DoesNotExist)Error[^\n]{0,99}connection (?:is|was) (?:closed|lost)",
        "can't get socket descriptor",
        "PG::UnableToSend", "Database connection failed when", "client_idle_timeout", r"\bconn closed\b",
        r"write CONNECTION_CLOSED", "kind: Closed")),
    Signature("Oracle", Kind.DEAD, _any(
        "ORA-(?:02396|03113|03114|03135|01012|00028|17002|17008|17009|17410)", "No more data to read from socket",
        "SQLException: Closed (?:Connection|Statement)", "DPY-4011", "DPI-1080")),
    Signature("SQL Server", Kind.DEAD, _any(
        "SQLServerException: The connection is (?:closed|broken)", "DB server closed connection",
        "Invalid state, the Connection object is closed")),
    # Classes and codes are the same in every language and every release.
    Signature("class or code", Kind.DEAD, _any(
        "SQLRecoverableException", r"(?i:SQL ?STATE)\W{1,4}(?:08S01|0800[367]|57P0[125])\b",
        r"errors\.(?:AdminShutdown|IdleSessionTimeout)", "ConnectionDoesNotExistError")),
    Signature("closed by the other end", Kind.DEAD, _any(
        "JedisConnectionException", r"redis\.exceptions\.ConnectionError", "Redis(?:Client)?::ConnectionError",
        "SocketClosedUnexpectedly", "RedisConnectionException", "RedisException: (?:read error|Connection lost)",
        "MongoSocket(?:Read|Write|Closed)Exception", "AutoReconnect", "MongoNetworkError",
        "NoHttpResponseException", "RemoteDisconnected", "ServerDisconnectedError", "RemoteProtocolError",
        "PrematureCloseException", "ConnectionClosedException", "socket hang up", "UND_ERR_SOCKET",
        "other side closed", "unexpected end of stream on http", "socket was unexpectedly closed",
        "header parser received no bytes", "response ended prematurely", "server closed idle connection",
        r'(?:Get|Post|Put) \\?"https?://[^"]*": EOF', "upstream prematurely closed", "StreamLostError",
        "reset reason: connection termination", "AH01102", "SMTPServerDisconnected", r"\b421[ -]4\.4\.2\b",
        "(?i:LDAP connection has been closed)|LDAPSessionTerminatedByServer|LDAPSocket(?:Send|Receive)Error",
        r"(?:ServiceUnavailable|Communication)Exception[^\n]*(?i:(?:socket|connection) closed)",
        "(?i:missed.?heartbeat|heartbeats? (?:missed|timeout))",
        r"(?s)(?:UNAVAILABLE|Unavailable).{0,200}(?:[Ss]ocket closed|transport is closing|[Cc]onnection dropped"
        r"|[Kk]eepalive (?:failed|watchdog|ping)|Network closed for unknown|io exception.*ClosedChannel)"),
              unless=_any(_NOT_OUR_CALL, "timeout specified has expired"), backend=None),
    Signature(RESET_IN_UNKNOWN_CODE, Kind.DEAD, _CUT, needs=r"\n\s+(?:at |File )",
              unless=_any(_NOT_OUR_CALL, ANY_BACKEND), backend=None),
    Signature("reset or ended", Kind.DEAD, _CUT, unless=_NOT_OUR_CALL, backend=None),
    Signature("database error", Kind.VAGUE, _any(
        "Exception when executing JDBC query", "Unable to execute statement", "Failed executing DbCommand",
        r"SQL Error: -?\d+, SQLState", r"SQLSTATE\[", r"ORA-\d{5}", r"SQL[A-Za-z]*Exception", r"Sequel::[A-Z]",
        "JDBCConnectionException", r"[Ss]qlException", r"(?:Operational|Programming|Integrity|Interface|Database)Error",
        "Mysql2::Error", "ActiveRecord::(?:Statement|Connection)", r"\bER_[A-Z_]+", r"Error \d{4}(?: \(\w+\))?: ",
        "DataAccess[A-Za-z]*Exception"), unless="kombu|redis"),
    Signature("unrecognised", Kind.UNRECOGNISED,
              r'\A[^\n]*(?:\b(?:ERROR|FATAL|SEVERE|CRITICAL)\b|"level" ?: ?(?:"error"|[56]0\b))'),
    Signature("traceback", Kind.UNRECOGNISED, r"(?m)^Traceback \(most recent call last\)"),
    Signature("trouble in a pipeline", Kind.UNRECOGNISED, _any(
        r"\A[^\n]*(?:resurrect connection|Marking url as dead|Retrying individual bulk actions)",
        r'\A[^\n]*WARN[^\n]*logstash\.(?:filters|codecs|outputs)\.[^\n]*(?::exception=>|"exception":)')),
    Signature("failed outcome", Kind.UNRECOGNISED, rf"\A[^\n]*(?:{FAILED_OUTCOME})", unless=_LOGSTASH_ROUTINE),
    Signature("says that it failed", Kind.UNRECOGNISED, _any(
        r"\A[^\n]*(?i:\b(?:failed|failure)\b|\[(?:error|crit|alert|emerg)\]|\blevel=\W?(?:error|fatal))",
        r'\A[^\n]*HTTP/[0-9.]+\\?" 5[0-9]{2}\b',
        r"\A[^\n]*\b(?:GET|POST|PUT|PATCH|DELETE)\W{1,3}/[^\n]*[ |;,=\t]50[0234](?:$|[|;,\t]| [^mb])"),
              unless=_any(_SERVER_LINE, _NONE_FAILED, _LOGSTASH_ROUTINE)),
)  # fmt: skip

_USER_KINDS = {
    "failure": Kind.DEAD,
    "recovered": Kind.RECOVERED,
    "other_error": Kind.ERROR,
    "restart": Kind.CLIENT_START,
    "ignore": Kind.IGNORED,
}


@cache
def _quick(signature: Signature) -> Signature:
    needs, unless = (pattern and with_ascii_boundaries(pattern) for pattern in (signature.needs, signature.unless))
    return replace(signature, pattern=with_ascii_boundaries(signature.pattern), needs=needs, unless=unless)


def signatures(logs: Logs) -> tuple[Signature, ...]:
    """Return all signatures in order. The user's come first, so that they override the built-in ones."""
    from_user = (
        Signature("case.toml", _USER_KINDS[given.kind], given.pattern, backend=None) for given in logs.signatures
    )
    return (*from_user, *map(_quick, SIGNATURES))
