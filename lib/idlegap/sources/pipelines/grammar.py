"""The Logstash configuration language."""

import os
import re
from functools import cache
from typing import Any

from lark import Lark, Token, UnexpectedInput, v_args
from lark.visitors import Transformer_NonRecursive

from idlegap.model.errors import IdlegapError, suggest
from idlegap.model.pipeline import Branch, Condition, Plugin, Setting, Steps
from idlegap.model.table import steps_of

MAX_BYTES, MAX_DEPTH = 4 << 20, 100
_SECTIONS = ("input", "filter", "output")
_GRAMMAR = r"""
start: section*
section: WORD block
block: "{" (plugin | branch)* "}"
plugin: name "{" setting* "}"
setting: name "=>" _value
?name: WORD | STRING
_value: plugin | text | list | hash
text: WORD | STRING | NUMBER
list: "[" (_value ("," _value)* ","?)? "]"
hash: "{" (text "=>" _value ","?)* "}"

branch: "if" either block ("else" "if" either block)* ("else" block)?
?either: both | either OR both -> joined
?both: test | both AND test -> joined
?test: "(" either ")"
     | "!" test -> negated
     | operand COMPARISON operand -> compared
     | operand "in" operand -> member
     | operand "not" "in" operand -> not_member
     | operand -> present
operand: SELECTOR -> field
       | constant | list | call
constant: STRING | NUMBER | REGEX
call: WORD "(" (operand ("," operand)*)? ")"

OR: "or" | "xor"
AND: "and" | "nand"
COMPARISON: /==|!=|<=|>=|=~|!~|<|>/
SELECTOR: /(\[[^\]\[,"'\n]++\])++/
STRING: /"([\\]"|[^"])*+"|'([\\]'|[^'])*+'/
REGEX: /\/(\\\/|[^\/\n])*+\//
NUMBER.1: /-?[0-9]++(\.[0-9]*+)?(?![\w-])/
WORD: /[A-Za-z0-9_@][\w.-]*+/
%ignore /\s++|#[^\n]*+/
"""
_VARIABLE = re.compile(r"\$\{([\w.-]{1,200})(?::([^{}]*+))?\}")


def expanded(value: Any) -> Any:
    """`${NAME}` and `${NAME:default}` filled in from the environment. An unset one is left as written."""
    if isinstance(value, str):
        return _VARIABLE.sub(lambda found: os.environ.get(found[1], found[0] if found[2] is None else found[2]), value)
    if isinstance(value, dict):
        return {name: expanded(one) for name, one in value.items()}
    return [expanded(one) for one in value] if isinstance(value, list) else value


def _unquoted(token: Token) -> str:
    return token[1:-1] if token.type in ("STRING", "REGEX") else str(token)


@v_args(inline=True)
class _Builder(Transformer_NonRecursive[Token, list[tuple[str, Steps]]]):
    def __init__(self, file: str) -> None:
        super().__init__()
        self.file = file

    def start(self, *sections: tuple[str, Steps]) -> list[tuple[str, Steps]]:
        return [*sections]

    def section(self, name: Token, steps: Steps) -> tuple[str, Steps]:
        return str(name), steps

    def block(self, *steps: Plugin | Branch) -> Steps:
        return steps

    def plugin(self, name: Token, *settings: tuple[str, Setting]) -> Plugin:
        return Plugin(_unquoted(name), self.file, name.line or 1, dict(settings))

    def setting(self, name: Token, value: Any) -> tuple[str, Setting]:
        return _unquoted(name), Setting(expanded(value), self.file, name.line or 1, value)

    def text(self, token: Token) -> str:
        return _unquoted(token)

    constant = text

    def hash(self, *parts: Any) -> dict[str, Any]:
        return dict(zip(parts[::2], parts[1::2], strict=True))

    def branch(self, *parts: Any) -> Branch:
        otherwise = ((None, parts[-1]),) if len(parts) % 2 else ()
        return Branch((*zip(parts[::2], parts[1::2], strict=False), *otherwise))

    def joined(self, left: Condition, operator: Token, right: Condition) -> Condition:
        return str(operator), left, right

    compared = joined

    def negated(self, condition: Condition) -> Condition:
        return "not", condition

    def member(self, item: Condition, collection: Condition) -> Condition:
        return "in", item, collection

    def not_member(self, item: Condition, collection: Condition) -> Condition:
        return "not", self.member(item, collection)

    def present(self, operand: Condition) -> Condition:
        return "is", operand

    def field(self, selector: Token) -> Condition:
        return "field", ".".join(steps_of(selector))

    def operand(self, value: Any) -> Condition:
        return "value", str(expanded(value))

    def call(self, *parts: Any) -> str:
        return str(parts)

    def list(self, *values: Any) -> Any:
        return [*values]


@cache
def _parser() -> Lark:
    return Lark(_GRAMMAR, parser="lalr")


def parse(text: str, file: str) -> list[tuple[str, Steps]]:
    """Each input, filter and output section, in order."""
    if len(text) > MAX_BYTES:
        raise IdlegapError(f"{file}: it is larger than the limit of {MAX_BYTES >> 20} MB for a pipeline file.")
    try:
        tree = _parser().parse(text)
    except UnexpectedInput as error:
        # The line itself is not quoted, since it may hold a password.
        raise IdlegapError(
            f"{file}, line {error.line}, column {error.column}: this is not Logstash pipeline syntax."
        ) from None
    for name in (
        name for section in tree.find_data("section") for name in section.children[:1] if isinstance(name, Token)
    ):
        if name not in _SECTIONS:
            raise IdlegapError(f"{file}, line {name.line}: '{name}' is no section. {suggest(name, _SECTIONS)}")
    level = [tree]
    for _ in range(2 * MAX_DEPTH):
        level = [child for node in level for child in node.children if not isinstance(child, Token)]
    if level:
        raise IdlegapError(f"{file}: it is nested deeper than the limit of {MAX_DEPTH} levels.")
    return _Builder(file).transform(tree)
