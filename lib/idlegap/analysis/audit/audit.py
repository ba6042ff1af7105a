"""Holds every document against the catalogue, a bucket of keys at a time."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import timedelta
from typing import Any

import polars as pl

from idlegap.analysis.audit.catalogue import KEY, PLACEHOLDER, Catalogue
from idlegap.analysis.audit.judge import Judge
from idlegap.analysis.audit.pairing import Row
from idlegap.analysis.audit.screen import is_held_as_text, proven_sound
from idlegap.model.case import Case, Catalog
from idlegap.model.errors import IdlegapError
from idlegap.model.findings.audit import STATES, Audit, Blindness, Product
from idlegap.model.findings.status import Unchecked
from idlegap.model.observations import Input
from idlegap.model.table import EXACT_JSON, Documents, field_of

BUCKET_ROWS = 16_000
ALMOST_EVERYWHERE, FEWEST_FOR_MAPPING = 0.9, 20


def keyed(documents: Documents, catalogues: Sequence[Catalogue], settings: Catalog) -> pl.DataFrame:
    """The documents with their KEY: the id, or what `_source` holds where the id is absent or is no product's."""
    frame, ids = documents.frame, documents.frame["id"].alias(KEY)
    key_field = settings.source_key or settings.rename.get(settings.key, settings.key)
    templates = settings.document_id or (f"%{{{key_field}}}",)
    positions = pl.int_range(len(ids), eager=True) if settings.source_key else ids.is_null().arg_true()
    own_ids = None
    if catalogues and not (settings.source_key or settings.document_id):
        # By hash, to spare memory. An id that collides is only left as it is.
        known = pl.concat(one.frame[KEY].hash() for one in catalogues)
        positions = (~ids.hash().is_in(known.implode())).arg_true()
        own_ids = ids if 2 * len(positions) <= len(ids) else None
    unsure = frame[positions]
    paths = [one.path for catalogue in catalogues[:1] for one in catalogue.fields]
    keys, is_like_a_product = [], []
    for given, source in unsure.select("id", "source").iter_rows():
        values = EXACT_JSON.decode(source)
        keys.append(next((key for one in templates if (key := _filled(one, values)) is not None), given))
        is_like_a_product.append(2 * sum(field_of(values, path) is not None for path in paths) > len(paths) + 1)
    if None in keys:
        raise IdlegapError(
            f"{documents.origin.name}: a document has no _id, and nothing in its _source fills {templates[0]}. "
            "Is this a dump of the index? --source-key names the field that holds the key."
        )
    found = pl.Series(keys, dtype=pl.String)
    if own_ids is not None and keys:
        # Where ids are keys, a document under another id is a second copy of a product, or else no product's.
        is_copy = found.is_in(own_ids.implode()) & pl.Series(is_like_a_product)
        found = found.zip_with(is_copy | unsure["id"].is_null(), unsure["id"])
    return pl.DataFrame([*frame, ids.clone().scatter(positions, found) if keys else ids])


def _filled(template: str, values: Any) -> str | None:
    if any(field_of(values, name) is None for name in PLACEHOLDER.findall(template)):
        return None
    return PLACEHOLDER.sub(lambda found: str(field_of(values, found[1])), template)


def audit(
    documents: Documents,
    frame: pl.DataFrame,
    catalogues: Sequence[Catalogue],
    case: Case,
    judge: Judge,
    inputs: Sequence[Input],
) -> Audit:
    found: list[Product] = []
    compared: Counter[str] = Counter()
    rounded: dict[str, list[str]] = defaultdict(list)
    for own, parts in _buckets(frame, catalogues):
        repeated = own[KEY].is_duplicated()
        copies = own.filter(repeated).unique(KEY)
        found += [
            judge.without_row(key, "duplicated", EXACT_JSON.decode(text))
            for key, text in copies[KEY, "source"].iter_rows()
        ]
        own = own.filter(~repeated)
        for part in parts:
            part = replace(part, frame=part.frame.join(copies, on=KEY, how="anti"))
            for key, product, labels in _against(part, own.join(part.frame, on=KEY, how="semi"), judge, compared):
                found += [product] if product else []
                for label in labels:
                    rounded[label].append(key)
            own = own.join(part.frame, on=KEY, how="anti")
        for key, text in own[KEY, "source"].iter_rows():
            document = EXACT_JSON.decode(text)
            product = _orphan(key, document, judge) if catalogues else judge.without_catalogue(key, document)
            found += [product] if product else []

    mapping = _mapping_differences(found, compared, frame, catalogues, case.catalog.failure_tags)
    found = [one for product in found if (one := _less(product, mapping))]
    ranked = sorted((_placed(one, case) for one in found), key=_rank)
    checked = sum(len(one.frame) for one in catalogues) if catalogues else frame[KEY].n_unique()
    differing = (label for product in found if product.state == "stale" for label in product.fields)
    as_of = documents.as_of and documents.as_of.astimezone(case.zone)
    return Audit(
        timezone=case.timezone,
        as_of=as_of,
        checked=checked,
        products=tuple(ranked),
        mapping_differences=mapping,
        cannot_know=_blindness(catalogues, documents, case),
        inputs=tuple(inputs),
        compared_fields=tuple(compared),
        numbers_held_as_text=_numbers_held_as_text({*mapping, *differing}, catalogues, frame),
        rounded_fields={label: tuple(sorted(keys)) for label, keys in rounded.items()},
        remarks=(Unchecked("ignored_fields", ", ".join(case.catalog.ignore)),) if case.catalog.ignore else (),
    )


def _numbers_held_as_text(differing: set[str], catalogues: Sequence[Catalogue], frame: pl.DataFrame) -> tuple[str, ...]:
    fields = [field for catalogue in catalogues for field in catalogue.fields]
    fields += [field for catalogue in catalogues for lookup in catalogue.lookups for field in lookup.fields]
    untyped = (field for field in fields if field.label in differing and field.numerals and field.type == "any")
    return tuple(dict.fromkeys(field.label for field in untyped if is_held_as_text(field, frame["source"])))


def with_unconfirmed(found: Audit, judge: Judge) -> Audit:
    """Settles what a recent edit excuses. Where the read has no time, only an edit of the last moments is recent."""
    just_now = judge.now - timedelta(seconds=judge.settings.lag_seconds)

    def settled(product: Product) -> Product:
        is_old = product.edited_at is None or product.edited_at < just_now
        is_undecided = product.state == "pending" and "no_read_time" in found.cannot_know and is_old
        return replace(product, state="undecided") if is_undecided else product

    products = tuple(map(settled, found.products))
    only_touched = (judge.settings.updated_at.lower(),)
    waiting = (product for product in products if product.state in ("pending", "undecided"))
    unconfirmed = tuple(product.key for product in waiting if product.fields != only_touched)
    return replace(found, products=tuple(sorted(products, key=_rank)), unconfirmed=unconfirmed)


def _buckets(frame: pl.DataFrame, catalogues: Sequence[Catalogue]) -> Iterator[tuple[pl.DataFrame, list[Catalogue]]]:
    count = len(frame) // BUCKET_ROWS + 1

    def rows_by_bucket(whole: pl.DataFrame) -> dict[Any, pl.DataFrame]:
        buckets = (whole[KEY].hash() % count).cast(pl.UInt32).to_frame("bucket").with_row_index("row")
        return buckets.partition_by("bucket", as_dict=True, include_key=False)

    children = [lookup.frame for one in catalogues for lookup in one.lookups]
    rows = {id(one): rows_by_bucket(one) for one in (frame, *(one.frame for one in catalogues), *children)}

    def cut(whole: pl.DataFrame, bucket: int) -> pl.DataFrame:
        own = rows[id(whole)].get((bucket,))
        return whole.clear() if own is None else whole[own["row"]]

    for bucket in range(count):
        parts = [
            Catalogue(
                cut(one.frame, bucket),
                one.fields,
                tuple(replace(each, frame=cut(each.frame, bucket)) for each in one.lookups),
            )
            for one in catalogues
        ]
        yield cut(frame, bucket), parts


def _against(
    catalogue: Catalogue, documents: pl.DataFrame, judge: Judge, compared: Counter[str]
) -> Iterator[tuple[str, Product | None, list[str]]]:
    """The judge's word on each product that the screen cannot pass."""
    compared.update(dict.fromkeys((one.label for one in catalogue.fields), len(documents)))
    for lookup in catalogue.lookups:
        with_rows = len(documents.join(lookup.frame, on=KEY, how="semi"))
        compared.update(dict.fromkeys((lookup.path, *(one.label for one in lookup.fields)), with_rows))
    sound = proven_sound(catalogue, documents, judge.zone, judge.settings.failure_tags).to_frame()
    doubtful = catalogue.frame.join(sound, on=KEY, how="anti")
    sources = dict(documents.join(doubtful, on=KEY, how="semi")[KEY, "source"].iter_rows())
    children: list[dict[str | None, list[Row]]] = [defaultdict(list) for _ in catalogue.lookups]
    for lookup, rows in zip(catalogue.lookups, children, strict=True):
        for row in lookup.frame.join(doubtful, on=KEY, how="semi").iter_rows(named=True):
            rows[row[KEY]].append(row)
    for row in doubtful.iter_rows(named=True):
        document = EXACT_JSON.decode(sources[row[KEY]]) if row[KEY] in sources else None
        yield row[KEY], *judge.product(catalogue, row, [rows[row[KEY]] for rows in children], document)


def _orphan(key: str, document: Any, judge: Judge) -> Product:
    created = judge.copied_edit_time(document)
    during_audit = created and judge.as_of and created >= judge.as_of and judge.is_recent(created)
    return judge.without_row(key, "pending" if during_audit else "orphaned", document)


def _mapping_differences(
    found: Sequence[Product],
    compared: Counter[str],
    frame: pl.DataFrame,
    catalogues: Sequence[Catalogue],
    tags: Sequence[str],
) -> dict[str, int]:
    counts = Counter(label for one in found if one.state != "orphaned" for label in one.fields)
    lookups = {lookup.path for one in catalogues for lookup in one.lookups}
    # A lookup that is hollow everywhere is real damage, unless no document has such a field or a failure tag.
    words = {path: [f'"{one}"' for one in (path.split(".")[-1], *tags)] for path in lookups & set(counts)}
    present = {
        path for path, own in words.items() if frame["source"].str.contains_any(own, ascii_case_insensitive=True).any()
    }
    return {
        label: count
        for label, count in counts.items()
        if compared[label] >= FEWEST_FOR_MAPPING
        and count >= ALMOST_EVERYWHERE * compared[label]
        and label not in present
    }


def _less(product: Product, mapping: dict[str, int]) -> Product | None:
    if product.state not in ("broken", "stale", "pending"):
        return product
    fields = tuple(label for label in product.fields if label not in mapping)
    if product.fields and not fields:
        return None
    # A broken product lists its hollow field first.
    mended = product.state == "broken" and product.fields and product.fields[0] in mapping
    return replace(product, fields=fields, state="stale" if mended else product.state)


def _placed(product: Product, case: Case) -> Product:
    important = {name.lower() for name in case.catalog.important}
    touches = any(label in important or label.split(".")[-1] in important for label in product.fields)
    whole_variants = any(label == lookup.field for label in product.fields for lookup in case.catalog.all_lookups)
    return replace(
        product,
        important=product.state in ("broken", "missing") or (product.state == "stale" and (touches or whole_variants)),
        edited_at=product.edited_at and product.edited_at.astimezone(case.zone),
        written_at=product.written_at and product.written_at.astimezone(case.zone),
    )


def _rank(product: Product) -> tuple[bool, int, int, str]:
    return not product.important, STATES.index(product.state), len(product.key), product.key


def _blindness(catalogues: Sequence[Catalogue], documents: Documents, case: Case) -> tuple[Blindness, ...]:
    if not catalogues:
        return ("no_catalogue",)
    has_field = (
        not case.catalog.all_lookups
        and documents.frame["source"].str.contains(f'"{case.catalog.field}"', literal=True).any()
    )
    lacks: dict[Blindness, bool] = {
        "no_variants": has_field and case.catalog.field not in catalogues[0].frame.columns,
        "no_edit_times": any(case.catalog.updated_at.lower() not in one.frame.columns for one in catalogues),
        "no_read_time": not documents.is_dated,
    }
    return tuple(name for name, lacking in lacks.items() if lacking)
