"""Masks passwords and keys in messages and in the analysts' files.

The leadership page does not rely on this masking.
"""

import os
import re
from urllib.parse import quote, unquote

import polars as pl

from idlegap.core.patterns import with_ascii_boundaries

MASK = "***"
VARIABLES = ("IDLEGAP_DB_PASSWORD", "IDLEGAP_DRILL_PASSWORD", "IDLEGAP_INDEX_PASSWORD", "IDLEGAP_INDEX_API_KEY")
MIN_MASKED_LENGTH = 4  # masking every "a" or "12" would ruin the text; the patterns still catch such a password

# A secret is recognised by its name, by its position in a command or an address, or by its format.
_LONG_WORDS = (
    "password|passwd|passphrase|passwort|senha|contrase[nñ]a|secret|token|credentials?|requirepass|masterauth"
    "|(?:api|access|account|private|secret|signing|encryption|license|master|shared|auth|client)[_. -]?key"
    "|cloud[_.]?auth|basic[_.]?auth|http[_.]?auth|amz-signature|session[_-]?id|creds|(?:store|key)pass"
)
_SHORT_WORDS = "pass|pwd|pw|psk|auth|clave|sig"  # these also end other words, such as "bypass" and "oauth"
_ENDING = r"(?:[_.-]?(?:key|base|hash|value|plain|text|string|id|prod|dev|test|old|new|confirmation|[0-9]+))*"
SECRET_NAME = (
    rf"(?:(?i:{_LONG_WORDS})(?:_[A-Za-z0-9]+)*|(?:\b|_)(?i:{_SHORT_WORDS})|[a-z](?:Pass|Pwd|Auth)"
    r"|[A-Z]_(?:KEY|PASS|PWD)(?:_[A-Z0-9]+)*"
    rf"|(?i:(?:db|pg|sql|ssh|user)(?:pass|pwd)))(?i:{_ENDING})"
)

_QUOTE = r"""(?:\\?["']|&quot;|&#x27;|&#39;)"""  # also as JSON and HTML escape it
_QUOTED = (
    r"""\\"[^"\n]*"|[bu]?"(?:[^"\\\n]|\\.)*"|[bu]?'(?:[^'\\\n]|\\.|'')*'|`[^`\n]*`"""
    r"|&quot;[^\n]*?&quot;|&#x27;[^\n]*?&#x27;|&#39;[^\n]*?&#39;"
)
_BRACKETED = r"\{[^}\n]*\}|\([^)\n]*\)|\[[^\]\n]*\]"
# An unquoted value runs to a space, or to the next pair of a URL or a connection string.
_BARE = r"""["']?[^\s&;"']+(?:(?:[&;"'][^\s&;"'=,}]+)+(?:[\s,]|$))?"""
_WORD = rf"""{_QUOTED}|["']?[^\s"']+"""
_ASSIGN = r"(?:=>|=&gt;|:=|->|=|:|%3[DA])"
_NEXT_ARGUMENT = rf"(?:{_QUOTE}, *|[ \t]+)"  # in a shell line, or in a list of arguments
_FLAG = rf"(?:^|\s|{_QUOTE})"

# Each entry has three patterns: the text before a secret, the secret, and the text after it.
_SECRET_CONTEXTS = (
    # By its format
    ("-----BEGIN [A-Z ]*PRIVATE KEY-----", r"[^-]*(?:-[^-]+)*", ""),
    (r"\b", r"eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*|(?:AKIA|ASIA)[A-Z0-9]{16}|AIza[\w-]{30,}", ""),
    (r"\b", r"(?:gh[opsur]_|github_pat_|glpat-|xox[abpr]-|[sr]k_(?:live|test)_)[\w-]{10,}", ""),
    (r"hooks\.slack\.com/services/|/api/webhooks/", r"[\w/-]+", ""),
    # In an address
    (r"://[^\s/:]*:", r"[^\s@]*[^\s@\d/][^\s\"',]*|[^\s/]*", "@"),
    (r"https?://", r"[\w.~-]{16,}", "@"),
    (r"\w+:", r"[^\s@]+", r"@(?:tcp|unix)\("),
    (r"(?:^|[\s=\"'])[\w.-]+:", r"[^\s@/:]+", r"@[\w.-]+[:/]"),
    (r"(?:jdbc:oracle:\w+:|\b(?:sqlplus|expdp|impdp|rman)(?: -\w+)* )\w+/", r"[^\s@]+", ""),
    (r"(?m)^[\w.*-]+:(?:\d{4,5}|\*):[\w*-]+:[\w.-]+:", r"\S+", "$"),  # a line of .pgpass
    # In a header
    (rf"(?i)authorization{_QUOTE}?\s*(?:{_ASSIGN}|,)\s*\[?{_QUOTE}?(?:[a-z][\w-]{{2,19}} )?", r"[\w+/=.~-]+", ""),
    (r"\bBearer ", r"[\w+/=.~-]{6,}", ""),
    (rf"(?i)\bcookie{_QUOTE}?[ \t]*{_ASSIGN}[ \t]*", rf"{_QUOTED}|[^\n]+", ""),
    # In a command
    (rf"{_FLAG}--?[\w.-]*{SECRET_NAME}{_NEXT_ARGUMENT}", rf"""{_QUOTED}|[^\s"'=:-][^\s"']*""", ""),
    (rf"{_FLAG}(?:-[a-zA-Z]{{0,4}}[uU]|--user|--proxy-user)(?:=|{_NEXT_ARGUMENT})?{_QUOTE}?[^\s:\"']*:", _WORD, ""),
    (rf"(?:\b(?:mysql|mariadb|mydumper)[\w-]*|{_FLAG}-u)[^\n]{{0,200}}?{_FLAG}-p", _WORD, ""),
    (rf"{_FLAG}-p", rf"""{_QUOTED}|[^\s"']*[A-Z0-9!@#$%^*_+][^\s"']*""", ""),
    (rf"\b(?:sshpass|login|mongo\w*|mydumper|cqlsh)\b[^\n]{{0,200}}?{_FLAG}-p{_NEXT_ARGUMENT}", _WORD, ""),
    (rf"\b(?:redis|valkey)-cli\b[^\n]{{0,200}}?{_FLAG}-a{_NEXT_ARGUMENT}", _WORD, ""),
    (rf"\b(?:sqlcmd|bcp|osql)\b[^\n]{{0,200}}?{_FLAG}-P{_NEXT_ARGUMENT}?", _WORD, ""),
    (r"(?:\b(?:requirepass|masterauth)|\blogin \S+ password)[ \t]+", _WORD, ""),
    (r"\bAUTH ", r"\S+(?: \S+)?", ""),
    # By its name
    (r"[?&]key=", r"[^\s&\"']+", ""),
    (r"(?i)\bset password for [^=\n]{1,100}= *(?:password ?\()?", _WORD, ""),
    (r"(?i)\b(?:password|pwd)=", r"[^;=\n\"'{&]{1,100}", ";"),  # in a connection string it may hold spaces
    (rf"\b(?:ENV|ARG|setenv) \w*{SECRET_NAME} ", _WORD, ""),
    (rf"(?i:Auth|Credentials?)\((?:{_QUOTED}), *", _QUOTED, ""),
    (r"(?i)\bpassword ", _BRACKETED, ""),
    (r"(?i)\bidentified (?:(?:with|via) \S+ )?(?:by|using|as) (?:password ?\(?)?", _WORD, ""),
    (rf"<[\w:.-]*{SECRET_NAME}>", r"[^<\n]+", "<"),
    (rf"{SECRET_NAME}{_QUOTE}?,?\s+{_QUOTE}?value{_QUOTE}?[ \t]*{_ASSIGN}[ \t]*", _WORD, ""),
    (rf"{SECRET_NAME}(?:[ \t]+(?:is |was )?|\(|{_QUOTE}, *|{_QUOTE}>)", _QUOTED, ""),
    (r"(?i)\b(?:password|passphrase|senha|contrase[nñ]a) (?:is |was |é |es )?", r"[^\s]*[0-9!@#$%^*_+][^\s]*", ""),
    (rf"(?m)^[ \t]*[\w.-]*{SECRET_NAME}[ \t]*(?::|=[ \t])[ \t]*", r"[^\n]+", ""),  # a whole line of a config file
    (rf"{SECRET_NAME}{_QUOTE}?\]?[ \t]*{_ASSIGN}[ \t]*", rf"{_QUOTED}|{_BRACKETED}|{_BARE}", ""),
)
_PATTERNS = tuple(
    with_ascii_boundaries(f"({before})(?:{secret})({after})") for before, secret, after in _SECRET_CONTEXTS
)
# A cheap first test. Most text fails it, which saves compiling and running all the patterns.
_PREFILTER = (
    r"(?i)pass|pw|psk|secret|token|key|auth|senha|contrase|credential|clave|sig|creds|session|cookie|bearer|identified"
    r"|@|(?:^|[\s\"';])--?[a-z]|eyJ|AKIA|ASIA|AIza|gh[opsur]_|_pat_|glpat|xox|k_live|k_test|hooks"
    r"|sqlplus|expdp|impdp|rman|oracle|:(?:\d{4,5}|\*):"
)
_seen: set[str] = set()


def remember(secret: str | None) -> None:
    """Register a value, so that it is masked wherever it appears later."""
    if secret:
        _seen.add(secret)


def passwords_in_url(url: str) -> list[str]:
    return [unquote("".join(groups)) for groups in re.findall(r"://[^:/]*:([^?]*)@|[?&;]password=([^&;]*)", url)]


def remember_url_password(url: str) -> str:
    """Register the password in a URL for masking, and return the URL unchanged."""
    for password in passwords_in_url(url):
        remember(password)
    return url


def known_secrets() -> list[str]:
    """Return the registered secrets and those in `VARIABLES`, both plain and URL-encoded.

    The longest come first, so that a secret that contains another is masked whole.
    """
    values = _seen | {os.environ.get(name, "") for name in VARIABLES}
    forms = {form for value in values if len(value) >= MIN_MASKED_LENGTH for form in (value, quote(value, safe=""))}
    return sorted(forms, key=lambda secret: (-len(secret), secret))


def is_secret_name(name: str) -> bool:
    """Return whether the name of a setting, such as `jdbc_password`, suggests that its value is a secret."""
    return re.search(f"{SECRET_NAME}$", name[-100:]) is not None


def redact_all(texts: pl.Series) -> pl.Series:
    """Mask the known secrets, and anything that looks like a secret, in each text."""
    for secret in known_secrets():
        texts = texts.str.replace_all(secret, MASK, literal=True)
    rows = texts.str.contains(_PREFILTER).arg_true()
    if rows.is_empty():
        return texts
    candidates = texts.gather(rows)
    for pattern in _PATTERNS:
        candidates = candidates.str.replace_all(pattern, f"${{1}}{MASK}${{2}}")
    return texts.clone().scatter(rows, candidates)


def redacted(text: pl.Expr) -> pl.Expr:
    """Return an expression that masks the secrets in a column of text."""
    return text.map_batches(redact_all, return_dtype=pl.String)


def redact(text: str) -> str:
    """Mask the secrets in one text."""
    printable = text.encode(errors="replace").decode()
    return str(redact_all(pl.Series([printable])).item())


def shows_a_secret(text: str) -> bool:
    """Return whether the text contains a secret. A reference such as `password=${DB_PASSWORD}` does not count."""
    text = re.sub(r"""\w+\s*=>\s*["']\$\{[\w.]+\}["']|[\w.-]+\s*[=:]\s*\$\{[\w.]+\}""", "", text)
    return redact(text) != text
