"""Tells this catalogue's documents from others. An alias, or even one index, may hold other things too.

Looks never show that a document should be deleted. They can only keep it out of the plan.
"""

import re
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import polars as pl
from msgspec import structs

from idlegap.audit.audited import Audited
from idlegap.audit.expected.documents import KEY
from idlegap.audit.result import Audit
from idlegap.audit.values import is_a_price
from idlegap.core.case import Catalog
from idlegap.io.tables.pieces import sample_of
from idlegap.io.tables.table import EXACT_JSON, steps_of

SAMPLED_DOCUMENTS = 1000  # correct documents, spread over each index, that show what a product looks like
DOCUMENTS_PER_CATEGORY = 4  # a field whose values repeat this often is a category, such as `type` or `shop.code`
_CATEGORY_NAME = re.compile("type|kind|entity|class|tenant|^tags$")


@dataclass(frozen=True)
class _ProductProfile:
    """What a sample of products have in common."""

    always: set[str]  # fields that every product has
    sometimes: set[str]  # fields that at least one product has
    categories: dict[str, set[Hashable]]  # for each category field, the values that products have
    essential: set[str]  # a document with none of these is no product
    skipped: set[str]  # the columns in `gone_when`, in which a product that should be gone differs from the others

    def _has_known_categories(self, fields: dict[str, Hashable]) -> bool:
        return all(fields[name] in values for name, values in self.categories.items() if name in fields)

    def fits(self, document: Any) -> bool:
        """Return whether a document looks just like the products."""
        fields = _fields(document, self.skipped)
        return self.always <= set(fields) <= self.sometimes and self._has_known_categories(fields)

    def rules_out(self, document: Any) -> bool:
        """Return whether a document is plainly something else, such as a blog post, and not just a damaged product."""
        fields = _fields(document, self.skipped)
        has_something_else = not (set(fields) <= self.sometimes and self._has_known_categories(fields))
        lacks_the_essentials = not any(is_a_price(name) or name in self.essential for name in fields)
        return bool(self.essential) and has_something_else and lacks_the_essentials


def _flattened(value: Any, path: str) -> Iterator[tuple[str, Hashable]]:
    """Yield each field's path and value. The value is None if it could not be a category."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from _flattened(inner, f"{path}.{name.lower()}".lstrip("."))
    elif isinstance(value, list) and all(isinstance(item, str) for item in value):
        yield path, frozenset(value)
    else:
        yield path, value if type(value) in (str, int) else None


def _fields(document: Any, skipped: set[str]) -> dict[str, Hashable]:
    fields = {name: value for name, value in _flattened(document, "") if name[:1] != "@" and name not in skipped}
    # Logstash's own tags start with an underscore, and say what happened to an event, not what it is.
    tags = fields.get("tags")
    if isinstance(tags, str):
        tags = frozenset([tags])
    names = tags if isinstance(tags, frozenset) else frozenset()
    return fields | {"tags": frozenset(tag for tag in names if not str(tag).startswith("_"))}


def _product_profile(sources: Iterable[str | bytes], audit: Audit, settings: Catalog) -> _ProductProfile:
    skipped = set(re.findall(r"\w+", (settings.gone_when or "").lower()))
    sample = [_fields(EXACT_JSON.decode(text), skipped) for text in sources]
    always, sometimes = set.intersection(*map(set, sample)), set.union(*map(set, sample))
    columns = {steps_of(settings.rename.get(label, label))[0].lower() for label in audit.compared_fields}
    key_and_time = {settings.rename.get(name, name).lower() for name in (settings.key, settings.updated_at)}
    lookups = {settings.field.lower(), *(lookup.field.lower() for lookup in settings.all_lookups)}
    categories = {}
    for name in sometimes - key_and_time - lookups:
        values = {fields[name] for fields in sample if name in fields}
        # A sample of one product cannot show that a catalogue column is constant.
        is_constant = len(values) == 1 and (len(sample) > 1 or name not in columns)
        if is_constant or len(values) * DOCUMENTS_PER_CATEGORY <= len(sample) or _CATEGORY_NAME.search(name):
            categories[name] = values
    priced = {name for name in sometimes if is_a_price(name) or name in lookups}
    essential = priced or always - key_and_time - set(categories)
    return _ProductProfile(always, sometimes, categories, essential, skipped)


def _is_correct(audit: Audit) -> pl.Expr:
    return ~pl.col(KEY).is_in([product.key for product in audit.products])


def other_documents(audited: Audited, settings: Catalog) -> pl.DataFrame:
    """Return the orphans and the duplicates that are plainly no products."""
    audit, partitions = audited.finding, audited.partitions
    suspects = partitions.documents_with([*audit.keys("orphaned"), *audit.keys("duplicated")]).drop_nulls("id")
    if suspects.is_empty():
        return suspects
    correct = sample_of(partitions.all_indexed, SAMPLED_DOCUMENTS, _is_correct(audit))["source"]
    expected = sample_of(partitions.all_expected, SAMPLED_DOCUMENTS, pl.col("document").is_not_null())["document"]
    profile = _product_profile([*correct, *expected], audit, settings)
    is_other = pl.Series([profile.rules_out(EXACT_JSON.decode(text)) for text in suspects["source"]])
    has_failed = suspects["source"].str.contains_any([f'"{tag}"' for tag in settings.failure_tags])
    return suspects.filter(is_other & ~has_failed)


def with_foreign(audited: Audited, settings: Catalog) -> Audit:
    """Return the audit with the reason `foreign` on each orphan that is unlike the correct products of its index.

    If the index has too few correct products to show what one looks like, all its orphans are foreign.
    """
    audit, partitions = audited.finding, audited.partitions
    if not audit.keys("orphaned"):
        return audit
    orphans = partitions.documents_with(audit.keys("orphaned"))
    # A document that agrees with its row only in the key is not shown to be a product.
    compared_more_than_key = set(audit.compared_fields) - {settings.key.lower(), *audit.mapping_differences}
    is_correct, owned = _is_correct(audit), set()
    deleted_by_pipeline = {product.key for product in audit.products if product.reason == "not_deleted"}
    for (index,), index_orphans in orphans.partition_by("index", as_dict=True).items():
        in_index = pl.col("index").eq_missing(pl.lit(index, pl.String))
        counts = (
            piece().select(total=in_index.sum(), correct=(in_index & is_correct).sum())
            for piece in partitions.all_indexed
        )
        total, correct = pl.concat(counts).sum().row(0)
        if compared_more_than_key and correct and 2 * correct >= min(total, audit.documents_checked):
            correct_sources = sample_of(partitions.all_indexed, SAMPLED_DOCUMENTS, in_index & is_correct)["source"]
            profile = _product_profile(correct_sources, audit, settings)
            alike = {key for key, text in index_orphans[KEY, "source"].rows() if profile.fits(EXACT_JSON.decode(text))}
            # More look-alike orphans than correct products suggests another shop's catalogue, or the wrong database.
            if len(alike) <= correct:
                owned |= alike
            owned |= deleted_by_pipeline.intersection(index_orphans[KEY])
    products = (
        structs.replace(product, reason="foreign")
        if product.state == "orphaned" and product.key not in owned
        else product
        for product in audit.products
    )
    return replace(audit, products=tuple(products))
