"""A user's SQL: checked to be one reading statement, with its `:name` parameters filled in."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

from sqlglot import Token, TokenType, exp, parse_one, tokenize
from sqlglot.errors import SqlglotError, TokenError

from idlegap.model.errors import IdlegapError
from idlegap.model.table import NUMBER

WATERMARK, TRACKED = "sql_last_value", "idlegap_tracked"
_QUOTED = (TokenType.STRING, TokenType.IDENTIFIER, TokenType.NATIONAL_STRING)
_HINTS = ("SQL_NO_CACHE", "SQL_CACHE", "SQL_BUFFER_RESULT", "SQL_CALC_FOUND_ROWS", "HIGH_PRIORITY")
_WRITES = ("INTO", "INSERT", "UPDATE", "DELETE", "REPLACE", "LOCK")


def literal(value: str | None, is_number: bool, dialect: str = "mysql") -> str:
    if value is None:
        return "NULL"
    if is_number and re.fullmatch(NUMBER, value):
        return value
    # Whether a backslash escapes depends on the server's mode; hex means the same in all.
    if dialect == "mysql" and ("\\" in value or not value.isprintable()):
        return f"_utf8mb4 X'{value.encode().hex()}'"
    return "'" + value.replace("'", "''") + "'"


def quoted_name(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def quoted_table(table: str) -> str:
    return ".".join(map(quoted_name, table.split(".")))


def tokens_of(text: str, name: str, dialect: str) -> list[Token]:
    try:
        tokens = tokenize(text, read=dialect)
    except TokenError:
        raise IdlegapError(f"{name}: the SQL has a quote or comment that is never closed.") from None
    while tokens and tokens[-1].token_type == TokenType.SEMICOLON:
        tokens.pop()
    if not tokens:
        raise IdlegapError(f"{name}: the statement is empty.")
    return tokens


@dataclass(frozen=True)
class Statement:
    name: str
    text: str
    slots: tuple[tuple[int, int, str], ...]  # start, end and name of each parameter
    watermark_column: str | None
    dialect: str

    @classmethod
    def reading(cls, text: str, name: str, dialect: str) -> "Statement":
        tokens = tokens_of(text, name, dialect)
        words = ["" if one.token_type in _QUOTED else one.text.upper() for one in tokens]
        around = zip(["", *words], words, [*words[1:], ""], strict=False)
        # REPLACE() and INSERT() are functions too, and any word may follow a dot.
        writes = [word for before, word, after in around if word in _WRITES and after != "(" and before != "."]
        hidden = any(comment.startswith(("!", "M!")) for one in tokens for comment in one.comments)
        if words[0] not in ("SELECT", "WITH", "(") or writes or hidden or ";" in words:
            found = writes[0] if writes else "a second statement" if ";" in words else "/*!" if hidden else words[0]
            raise IdlegapError(f"{name}: idlegap is read-only and runs one SELECT, but this has {found}.")
        if words.count("(") != words.count(")"):
            raise IdlegapError(f"{name}: the SQL has a bracket without its partner.")
        if re.search(r"\$\{\w+", text):
            raise IdlegapError(f"{name}: the SQL still has a ${{VARIABLE}}. Write its value in.")
        slots = [(one.start, one.end + 1, "?") for one, word in zip(tokens, words, strict=True) if word == "?"]
        for one, word in zip(tokens, words, strict=True):
            if word in _HINTS:  # a derived table may not have them
                text = text[: one.start] + " " * len(word) + text[one.end + 1 :]
        column = None
        for position, (one, after) in enumerate(pairwise(tokens)):
            if words[position] == ":" and after.start == one.end + 1:
                slots.append((one.start, after.end + 1, after.text))
                if after.text == WATERMARK and position > 1 and words[position - 1] in (">", ">="):
                    column = column or tokens[position - 2].text.lower()
        if dialect == "sqlite":
            clocks = ((TokenType.STRING, "NOW"), (TokenType.CURRENT_TIMESTAMP, "CURRENT_TIMESTAMP"))
            slots += [(one.start, one.end + 1, "now") for one in tokens if (one.token_type, one.text.upper()) in clocks]
        return cls(name, text[: tokens[-1].end + 1], tuple(sorted(slots)), column, dialect)

    @property
    def parameters(self) -> set[str]:
        return {name for _, _, name in self.slots} - {"now"}

    def tree(self) -> exp.Expr | None:
        """None if the parser does not know this SQL; the server still may."""
        try:
            return parse_one(self.text, read=self.dialect)
        except (SqlglotError, RecursionError):
            return None

    def tracked(self, is_number: bool) -> "Statement | None":
        """A statement for just the values that the watermark is held against."""
        query = self.tree()
        slot = next((one for one in query.find_all(exp.Placeholder) if one.name == WATERMARK), None) if query else None
        test = slot and slot.find_ancestor(exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
        select = test and test.find_ancestor(exp.Select)
        if not (test and select):
            return None
        value = (test.expression if isinstance(test, exp.LT | exp.LTE) else test.this).copy()
        if is_number and "FROM_UNIXTIME" in test.sql(self.dialect).upper():
            value = exp.Anonymous(this="UNIX_TIMESTAMP", expressions=[value])
        select = select.select(exp.alias_(value, TRACKED), append=False)
        select.set("order", None)
        return Statement.reading(select.sql(self.dialect), self.name, self.dialect)

    def bound(self, literals: Mapping[str, str]) -> str:
        text = self.text
        for start, end, name in reversed(self.slots):
            if name not in literals:
                raise IdlegapError(f"{self.name}: nothing gives a value for :{name}. Write the value in.")
            text = text[:start] + literals[name] + text[end:]
        return text
