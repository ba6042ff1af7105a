"""Checks that a user's SQL is a single read-only statement, and fills in its `:name` parameters."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import pairwise

from sqlglot import Token, TokenType, exp, parse_one, tokenize
from sqlglot.errors import SqlglotError, TokenError

from idlegap.core.errors import IdlegapError
from idlegap.io.tables.table import NUMBER

WATERMARK, TRACKED = "sql_last_value", "idlegap_tracked"
_QUOTED = (
    TokenType.STRING,
    TokenType.IDENTIFIER,
    TokenType.NATIONAL_STRING,
    TokenType.HEREDOC_STRING,
    TokenType.BYTE_STRING,
)
_VALUES = (*_QUOTED, TokenType.VAR, TokenType.NUMBER, TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.JSONB)
_POSTGRES_CLOCKS = ("NOW", "TRANSACTION_TIMESTAMP", "STATEMENT_TIMESTAMP", "CLOCK_TIMESTAMP")
_MYSQL_CLOCKS = {"NOW": "now", "CURRENT_TIMESTAMP": "now", "UTC_TIMESTAMP": "utc now", "UNIX_TIMESTAMP": "epoch now"}
_CLOCK_SLOTS = {"now", "local now", "utc now", "epoch now"}
_HINTS = ("SQL_NO_CACHE", "SQL_CACHE", "SQL_BUFFER_RESULT", "SQL_CALC_FOUND_ROWS", "HIGH_PRIORITY")
_WRITES = ("INTO", "INSERT", "UPDATE", "DELETE", "REPLACE", "LOCK")


def literal(value: str | None, is_number: bool, dialect: str = "mysql") -> str:
    """Return a value as an SQL literal. It is unquoted only if `is_number` is set and the text is a number."""
    if value is None:
        return "NULL"
    if is_number and re.fullmatch(NUMBER, value):
        return value
    # The server's sql_mode decides whether a backslash is an escape. Hex means the same in every mode.
    if dialect == "mysql" and ("\\" in value or not value.isprintable()):
        return f"_utf8mb4 X'{value.encode().hex()}'"
    return "'" + value.replace("'", "''") + "'"


def tokens_of(text: str, name: str, dialect: str) -> list[Token]:
    """Tokenize SQL, without its trailing semicolons. An empty statement is an error."""
    try:
        tokens = tokenize(text, read=dialect)
    except TokenError:
        raise IdlegapError(f"{name}: the SQL has a quote or comment that is never closed.") from None
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    if not tokens:
        raise IdlegapError(f"{name}: the statement is empty.")
    return tokens


Slot = tuple[int, int, str]  # a span of the text to replace: start, end and name


def _check_read_only(text: str, tokens: list[Token], words: list[str], name: str) -> None:
    around = zip(["", *words], words, [*words[1:], ""], strict=False)
    # REPLACE() and INSERT() are functions too, and any word may follow a dot.
    refused = [word for before, word, after in around if word in _WRITES and after != "(" and before != "."]
    if ";" in words:
        refused.append("a second statement")
    if any(comment.startswith(("!", "M!")) for token in tokens for comment in token.comments):
        refused.append("/*!")
    if words[0] not in ("SELECT", "WITH", "("):
        refused.append(words[0])
    if refused:
        raise IdlegapError(f"{name}: idlegap is read-only and runs one SELECT, but this has {refused[0]}.")
    if words.count("(") != words.count(")"):
        raise IdlegapError(f"{name}: the SQL has a bracket without its partner.")
    if re.search(r"\$\{\w+", text):
        raise IdlegapError(f"{name}: the SQL still has a ${{VARIABLE}}. Write its value in.")


def _parameter_slots(tokens: list[Token], words: list[str]) -> Iterator[Slot]:
    for position, (before, token) in enumerate(pairwise(tokens), 1):
        # After a value, "?" is PostgreSQL's test for a JSON key, and ":" is part of an array slice.
        if before.token_type in _VALUES and (words[position] == "?" or before.end + 1 == token.start):
            continue
        if words[position] == "?":
            yield token.start, token.end + 1, "?"
        elif words[position] == ":" and position + 1 < len(tokens) and tokens[position + 1].start == token.end + 1:
            yield token.start, tokens[position + 1].end + 1, tokens[position + 1].text


def _clock_slots(tokens: list[Token], words: list[str], dialect: str) -> Iterator[Slot]:
    """Yield each use of the current time, such as `NOW()`."""
    for position, (token, word) in enumerate(zip(tokens, words, strict=True)):
        if words[position - 1] in (".", "AS"):  # a column's name, or an alias
            continue
        following = words[position + 1 : position + 3]
        if dialect == "sqlite" and (token.token_type, token.text.upper()) == (TokenType.STRING, "NOW"):
            yield token.start, token.end + 1, "now"
        elif word in ("CURRENT_TIMESTAMP", "LOCALTIMESTAMP") and following[:1] != ["("]:
            yield token.start, token.end + 1, "now" if word == "CURRENT_TIMESTAMP" else "local now"
        elif dialect == "postgres" and word in _POSTGRES_CLOCKS and following == ["(", ")"]:
            yield token.start, tokens[position + 2].end + 1, "now"
        elif dialect == "mysql" and word in _MYSQL_CLOCKS:
            call = re.match(r"\(\)|\([0-6]\)", "".join(words[position + 1 : position + 4]))
            if call:  # each of its characters is one token
                yield token.start, tokens[position + len(call[0])].end + 1, _MYSQL_CLOCKS[word]


def _watermark_column(tokens: list[Token], words: list[str]) -> str | None:
    """Return the column in the first `column > :sql_last_value` or `column >= :sql_last_value`."""
    for position, token in enumerate(tokens[:-3]):
        if words[position + 1] in (">", ">=") and words[position + 2 : position + 4] == [":", WATERMARK.upper()]:
            return token.text.lower()
    return None


@dataclass(frozen=True)
class Statement:
    """A checked SELECT, with the positions of its parameters and of its uses of the current time."""

    name: str
    text: str
    slots: tuple[Slot, ...]
    watermark_column: str | None
    dialect: str

    @classmethod
    def parse(cls, text: str, name: str, dialect: str) -> "Statement":
        """Parse SQL, and raise an error unless it is a single read-only statement."""
        tokens = tokens_of(text, name, dialect)
        words = ["" if token.token_type in _QUOTED else token.text.upper() for token in tokens]
        _check_read_only(text, tokens, words, name)
        for token, word in zip(tokens, words, strict=True):
            if word in _HINTS:  # hints are not allowed in a derived table
                text = text[: token.start] + " " * len(word) + text[token.end + 1 :]
        slots = sorted([*_parameter_slots(tokens, words), *_clock_slots(tokens, words, dialect)])
        return cls(name, text[: tokens[-1].end + 1], tuple(slots), _watermark_column(tokens, words), dialect)

    @property
    def parameters(self) -> set[str]:
        """The names of the statement's parameters, without their colons."""
        return {name for _, _, name in self.slots} - _CLOCK_SLOTS

    def tree(self) -> exp.Expr | None:
        """Return the syntax tree, or None if sqlglot cannot parse the SQL. The server may still accept it."""
        try:
            return parse_one(self.text, read=self.dialect)
        except (SqlglotError, RecursionError):
            return None

    def tracked(self, is_number: bool) -> "Statement | None":
        """Return a statement that selects only the expression that is compared with the watermark, if there is one.

        For `WHERE p.updated_at > :sql_last_value`, it selects `p.updated_at`.
        """
        query = self.tree()
        if query is None:
            return None
        slot = next((slot for slot in query.find_all(exp.Placeholder) if slot.name == WATERMARK), None)
        comparison = slot.find_ancestor(exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between) if slot else None
        select = comparison.find_ancestor(exp.Select) if comparison else None
        if not (comparison and select):
            return None
        value = (comparison.expression if isinstance(comparison, exp.LT | exp.LTE) else comparison.this).copy()
        if is_number and "FROM_UNIXTIME" in comparison.sql(self.dialect).upper():
            value = exp.Anonymous(this="UNIX_TIMESTAMP", expressions=[value])
        elif is_number and self.dialect == "postgres" and comparison.find(exp.UnixToTime):
            value = exp.Extract(this=exp.var("EPOCH"), expression=value)
        select = select.select(exp.alias_(value, TRACKED), append=False)
        select.set("order", None)
        return Statement.parse(sql_of(select, self.dialect), self.name, self.dialect)

    def bound(self, literals: Mapping[str, str]) -> str:
        """Return the SQL with each slot replaced by the literal of its name. Only the clock's may be missing."""
        text = self.text
        for start, end, name in reversed(self.slots):
            if name in literals:
                text = text[:start] + literals[name] + text[end:]
            elif name not in _CLOCK_SLOTS:
                raise IdlegapError(f"{self.name}: nothing gives a value for :{name}. Write the value in.")
        return text


def sql_of(node: exp.Expr, dialect: str) -> str:
    """Return a syntax tree as SQL with `:name` parameters, which sqlglot would rewrite for PostgreSQL's drivers."""
    kept = node.transform(
        lambda part: exp.var(f":{part.name}") if isinstance(part, exp.Placeholder) and part.this else part
    )
    return kept.sql(dialect, comments=False)
