"""Tells the addresses under `[catalog] notify` of damage that is new, and remembers what they were told."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from filelock import FileLock, Timeout

from idlegap.audit.display import state_meaning
from idlegap.audit.result import Audit, Product
from idlegap.core.case import Case
from idlegap.core.display.blocks import Block
from idlegap.core.display.language import _, case_title, ngettext, using_case_language
from idlegap.core.display.render import UNWRAPPED, as_text
from idlegap.core.errors import IdlegapError
from idlegap.io.delivery import Message, deliver
from idlegap.io.files import reporting_file_errors
from idlegap.io.saved import load, save

MOST_NAMED = 10  # products in a message


@dataclass(frozen=True)
class Told:
    """The damage that the addresses know of. This is a stored format: add fields only with defaults."""

    products: dict[str, list[str]] = field(default_factory=dict)  # the states of each product's damaged documents
    fields: tuple[str, ...] = ()  # that are wrong in many products at once


def _wrong_fields(audit: Audit) -> set[str]:
    return {*audit.mapping_differences, *audit.rounded_fields, *audit.truncated_fields}


def _message(case: Case, products: list[Product], fields: list[str]) -> Message:
    with using_case_language(case):
        count = len({product.identity for product in products})
        headline = ngettext("{n} product is newly wrong in search.", "{n} products are newly wrong in search.", count)
        lines = [
            " ".join(f"- {one.product} {one.name}: {state_meaning(one.state)}".split()) for one in products[:MOST_NAMED]
        ]
        blocks: list[Block] = [
            *([headline, *lines] if products else ()),
            _("Fields that differ in many products: {names}.", names=", ".join(fields)) if fields else "",
            _("Run `idlegap audit` for the whole list and a repair plan."),
        ]
        subject = _("{name}: new damage in search", name=case_title(case.name))
        return Message(subject, as_text(blocks, width=UNWRAPPED))


class Alerts:
    """What a workspace's addresses have been told. Get one from `alerts_of`."""

    def __init__(self, case: Case, path: Path) -> None:
        self.case, self.path = case, path
        self.told = load(path, Told) if path.exists() else Told()

    def tell(self, audit: Audit) -> None:
        """Send one message if the audit found new damage. The audit must have checked every remembered product."""
        told = self.told
        new = [one for one in audit.damaged if one.state not in told.products.get(one.product, ())]
        new_fields, addresses = sorted(_wrong_fields(audit) - set(told.fields)), self.case.catalog.notify
        problems = deliver(addresses, "catalog", _message(self.case, new, new_fields)) if new or new_fields else []
        # A product stays in the list until an audit shows it to be right, so that it is told of only once.
        products = {one.product: told.products[one.product] for one in audit.products if one.product in told.products}
        for one in audit.damaged:
            products[one.product] = sorted({*products.get(one.product, ()), one.state})
        fields = _wrong_fields(audit) | set(told.fields if audit.is_partial else ())
        if len(problems) < len(addresses):  # otherwise nobody knows yet, and the next run tries again
            save(Told(products, tuple(sorted(fields))), self.path)
        if problems:
            raise IdlegapError("\n".join(problems))


@contextmanager
def alerts_of(case: Case) -> Iterator[Alerts]:
    """Hold the workspace's alerts for one run, so that two runs from cron do not both send the same news."""
    if not (case.file and case.catalog.notify):
        raise IdlegapError("--notify needs a workspace whose case.toml lists addresses as notify under [catalog].")
    path = case.folder / "history" / f"{case.file.stem}-alerts.json"
    with reporting_file_errors(path.parent):
        path.parent.mkdir(exist_ok=True)
        try:
            lock = FileLock(path.with_suffix(".lock")).acquire(timeout=0)
        except Timeout:
            raise IdlegapError("Another audit with --notify is still running in this workspace.") from None
    with lock:
        yield Alerts(case, path)
