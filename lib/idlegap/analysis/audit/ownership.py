"""Which documents without a row are this catalogue's. An alias, or even one index, may hold other things too."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import polars as pl

from idlegap.analysis.audit.catalogue import KEY, Catalogue
from idlegap.model.case import Catalog
from idlegap.model.findings.audit import Audit
from idlegap.model.table import EXACT_JSON, steps_of

WITNESSES = 1000  # sound documents of each index, spread over all of it, that show what a product looks like
_PASSING_FIELDS = ("tags", "@timestamp", "@version")  # these say nothing of what a document is
_KIND_OF_THING = re.compile("type|kind|entity|class|tenant")


@dataclass(frozen=True)
class _Likeness:
    always: set[str]
    sometimes: set[str]
    constants: dict[str, Any]  # such as type: "product"

    def fits(self, document: Any) -> bool:
        fields = _fields(document)
        has_constants = all(fields.get(name) == value for name, value in self.constants.items())
        return self.always <= set(fields) <= self.sometimes and has_constants


def _fields(document: Any) -> dict[str, Any]:
    pairs = document.items() if isinstance(document, dict) else ()
    return {name.lower(): value for name, value in pairs if name not in _PASSING_FIELDS}


def _likeness(witnesses: pl.Series, columns: set[str], settings: Catalog) -> _Likeness:
    sample = [_fields(EXACT_JSON.decode(text)) for text in witnesses.gather_every(len(witnesses) // WITNESSES + 1)]
    always = set.intersection(*map(set, sample))
    varying = {settings.rename.get(name, name).lower() for name in (settings.key, settings.updated_at)}
    if len(sample) == 1:  # one product cannot show which of its own values every product has
        varying |= {name for name in columns if not _KIND_OF_THING.search(name)}
    constants = {
        name: value
        for name, value in sample[0].items()
        if name in always - varying and type(value) in (str, int) and all(fields[name] == value for fields in sample)
    }
    return _Likeness(always, set.union(*map(set, sample)), constants)


def with_foreign(found: Audit, documents: pl.DataFrame, catalogues: Sequence[Catalogue], settings: Catalog) -> Audit:
    """Gives the reason `foreign` to each orphan that is not like the sound products of its own index."""
    orphans = documents.filter(pl.col(KEY).is_in(found.keys("orphaned")))
    if orphans.is_empty():
        return found
    fields = [field for catalogue in catalogues for field in catalogue.fields]
    columns = {steps_of(field.path)[0].lower() for field in fields}
    # Agreeing on the key alone makes no document a product.
    is_shown = any(label not in (settings.key.lower(), *found.mapping_differences) for label in found.compared_fields)
    is_sound = ~pl.col(KEY).is_in([product.key for product in found.products])
    own: set[str] = set()
    for (index,), its_orphans in orphans.partition_by("index", as_dict=True).items():
        in_index = documents.filter(pl.col("index").eq_missing(pl.lit(index, pl.String)))
        witnesses = in_index.filter(is_sound)["source"]
        if is_shown and 2 * len(witnesses) >= min(len(in_index), found.checked):
            likeness = _likeness(witnesses, columns, settings)
            own |= {
                key for key, text in its_orphans[KEY, "source"].iter_rows() if likeness.fits(EXACT_JSON.decode(text))
            }
    products = (
        replace(product, reason="foreign") if product.state == "orphaned" and product.key not in own else product
        for product in found.products
    )
    return replace(found, products=tuple(products))
