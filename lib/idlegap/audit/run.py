"""The entry point of an audit: reads the index and the expected documents at the same time, and compares them."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from idlegap.audit.audited import Audited
from idlegap.audit.classifier import Classifier
from idlegap.audit.comparison.engine import check_documents_alone, compare_with_expected
from idlegap.audit.expected.documents import NO_EXPECTED_DOCUMENTS, ExpectedDocuments
from idlegap.audit.expected.from_catalogue import from_catalogue
from idlegap.audit.expected.from_code import from_code
from idlegap.audit.healed import with_healed
from idlegap.audit.orphans import with_orphans_explained
from idlegap.audit.ownership import with_foreign
from idlegap.audit.part_of_the_catalogue import PartOfTheCatalogue
from idlegap.audit.part_of_the_index import PartOfTheIndex
from idlegap.audit.product_tables import ProductTables
from idlegap.audit.reasons import with_log_reasons, with_start_times, with_unwatched_tables
from idlegap.audit.repair.plan import with_repair
from idlegap.audit.repair.updates import Consent, Update
from idlegap.audit.selection import Selection
from idlegap.audit.set_aside import compare_own_documents
from idlegap.audit.summary import with_unconfirmed
from idlegap.audit.worth import ignoring_the_value_column, with_values
from idlegap.causes.result import Diagnosis
from idlegap.connections.settings.reader import read_settings
from idlegap.core.case import Case
from idlegap.core.errors import IdlegapError
from idlegap.core.inputs import Input
from idlegap.core.progress import progress
from idlegap.core.status import Unchecked
from idlegap.io.database.queries import Queries
from idlegap.io.index.documents import is_live, read_documents
from idlegap.io.tables.pieces import Storage
from idlegap.io.tables.table import Documents
from idlegap.logstash.following import with_output_index, with_pipeline_defaults
from idlegap.logstash.queries.polls import Narrow
from idlegap.logstash.sync.sync import Sync

if TYPE_CHECKING:
    import pandas as pd

AUDITS_PER_LAG = 20  # while waiting; few, because each one reads everything again


@dataclass(frozen=True)
class _Job:
    """What to audit: the case, and its pipeline or its DataFrame of expected documents if it has one."""

    case: Case
    consent: Consent
    sync: Sync | None = None
    pipeline_files: tuple[Input, ...] = ()
    frame: "pd.DataFrame | None" = None
    selection: Selection | None = None  # None for all products
    stated_key: str = ""  # the product's key as the user gave it, before the pipeline supplied one


def _with_its_pipeline(case: Case, consent: Consent) -> _Job:
    """Read the case's pipeline, and take the case's missing settings from it."""
    from idlegap.audit.expected.from_pipeline import refuse_what_cannot_be_audited

    if not case.pipeline.paths:
        raise IdlegapError("There is no pipeline to follow. Give paths under [pipeline] in case.toml.")
    settings = read_settings(case.pipeline.paths, case.folder)
    if settings.unreadable:
        raise IdlegapError(f"{settings.unreadable[0].file}:{settings.unreadable[0].line}: that pipeline was not found.")
    sync = Sync(settings.pipelines)
    refuse_what_cannot_be_audited(sync, has_database=bool(case.database.url))
    stated_key, case = case.catalog.key, with_pipeline_defaults(case, sync)
    if not case.database.url:
        raise IdlegapError(
            f"{sync.pollers[0].plugin.place}: its database is not one that idlegap reads, or its address needs a "
            "variable that is not set. Give --db, or url under [database]."
        )
    return _Job(case, consent, sync, settings.inputs, stated_key=stated_key)


def _expected(
    job: _Job, queries: Queries, read_index: Callable[[], Documents], storage: Storage, narrow: Narrow | None = None
) -> ExpectedDocuments | None:
    """Return the expected documents from whichever source the job has, or None if it has none."""
    settings = job.case.catalog
    if job.sync:
        from idlegap.audit.expected.from_pipeline import from_pipeline  # imported late: it loads the Ruby parser

        return from_pipeline(job.sync, job.pipeline_files, job.stated_key, queries, storage, narrow)
    if job.frame is not None or settings.expected:
        return from_code(job.case, job.frame, read_index, storage)
    if settings.all_lookups and not settings.products:
        raise IdlegapError("Variants were given without their products. Give --products too.")
    return from_catalogue(queries, read_index, storage) if settings.products else None


def _read_written_indexes(job: _Job, expected: ExpectedDocuments | None, storage: Storage) -> Documents:
    """Read the indexes that the pipeline's writes name, for a pipeline that chooses an index for each row."""
    case = job.case
    if job.sync and expected:
        names = {name for piece in expected.pieces for name in piece()["index"].unique()}
        case = with_output_index(case, job.sync.outputs[0], sorted(names))
    if not case.index.source:
        raise IdlegapError("The index's address needs a variable that is not set. Give --index.")
    return read_documents(case.index.source, case, storage=storage)


def _compared(
    expected: ExpectedDocuments | None,
    documents: Documents,
    tables: ProductTables,
    classifier: Classifier,
    storage: Storage,
) -> Audited:
    """Compare the two sides, and explain the damage as far as the database can."""
    case, wanted = tables.queries.case, tables.without_gone_products(storage)
    if expected is None:
        audited = check_documents_alone(documents, classifier, case, storage)
    else:
        compare = partial(compare_with_expected, wanted, classifier=classifier, case=case, storage=storage)
        audited = compare_own_documents(compare, documents, case.catalog)
    audit = replace(audited.finding, remarks=(*audited.finding.remarks, *classifier.replica_remarks))
    if audit.keys("stale"):
        audit = with_unwatched_tables(audit, audited.expected.unwatched_tables(), case.catalog)
    audit = with_foreign(replace(audited, finding=audit), case.catalog)
    return replace(audited, finding=with_orphans_explained(replace(audited, finding=audit), tables, classifier))


def _audit_all(job: _Job) -> tuple[Audited, list[Update]]:
    case, storage, stop = job.case, Storage(), threading.Event()
    # Read the index and the database at the same time, so that few edits fall between the two reads.
    with Queries(case) as queries, ThreadPoolExecutor(1) as pool:
        reading = (
            pool.submit(read_documents, case.index.source or "", case, stop, storage) if case.index.source else None
        )
        try:
            expected = _expected(
                job, queries, reading.result if reading else lambda: _read_written_indexes(job, None, storage), storage
            )
            documents = reading.result() if reading else _read_written_indexes(job, expected, storage)
        finally:
            stop.set()
        classifier = Classifier.of(case, documents, queries.replica)
        tables = ProductTables(expected or NO_EXPECTED_DOCUMENTS, queries)
        audited = _compared(expected, documents, tables, classifier, storage)
        audit, updates = with_repair(audited, tables, classifier, job.consent)
        audit = with_values(audit, queries)
    return replace(audited, finding=with_unconfirmed(audit, classifier)), updates


def _audit_a_part(job: _Job, selection: Selection) -> Audited:
    """Audit only some products. There is no repair plan, since a plan's safeguards need the whole picture."""
    case, storage = job.case, Storage()
    if not case.index.source:
        raise IdlegapError("To audit only some products, name the index. Give --index, or source under [index].")
    with Queries(case) as queries, PartOfTheIndex(case, selection, storage) as index:
        catalogue = PartOfTheCatalogue(queries, index.since, index.other_keys)
        wider = _expected(job, queries, lambda: index.sample, storage, catalogue.narrowed)
        if wider is None:
            raise IdlegapError("To audit only some products, give --products, --pipeline or --expected.")
        expected = catalogue.selected(wider)
        documents, remarks = index.documents_for(expected)
        classifier = Classifier.of(case, documents, queries.replica)
        audited = _compared(expected, documents, ProductTables(expected, queries, wider), classifier, storage)
    since = index.start and index.start.astimezone(case.zone)
    audit = replace(audited.finding, is_partial=True, since=since, remarks=(*audited.finding.remarks, *remarks))
    return replace(audited, finding=with_unconfirmed(audit, classifier))


def _audit_once(job: _Job) -> tuple[Audited, list[Update]]:
    return (_audit_a_part(job, job.selection), []) if job.selection else _audit_all(job)


def _audit_until_settled(job: _Job) -> tuple[Audited, list[Update]]:
    """Repeat the audit until no product is pending, or the lag has passed."""
    case = job.case
    if case.index.as_of or (case.index.source and not is_live(case.index.source, case)):
        raise IdlegapError("Only a live index can be waited for, and not a dump or one with --as-of.")
    lag = case.catalog.lag_seconds
    deadline = time.monotonic() + lag
    with progress("waiting for the index", unit="audits") as bar:
        while True:
            is_last = time.monotonic() > deadline
            audited, updates = _audit_once(job)
            if is_last or not audited.finding.keys("pending"):
                return audited, updates
            time.sleep(max(1, lag / AUDITS_PER_LAG))
            bar.update()


def run_audit(
    case: Case,
    diagnose: Callable[[Case], Diagnosis | None],
    wait: bool,
    consent: Consent,
    frame: "pd.DataFrame | None",
    selection: Selection | None = None,
) -> tuple[Audited, Case, list[Update]]:
    """Audit the case's index, and take the reasons for damage from the diagnosis that `diagnose` gives.

    `frame` has the expected documents, if the caller gives them. Also returns the case with the settings that it took
    from its pipeline, and the repair's UPDATE statements.
    """
    if case.catalog.expected and (case.catalog.products or case.pipeline.follow):
        raise IdlegapError("Give only one source of what the index should hold: expected, products or a pipeline.")
    case = ignoring_the_value_column(case)
    is_followed = case.pipeline.follow and frame is None
    job = _with_its_pipeline(case, consent) if is_followed else _Job(case, consent, frame=frame)
    job = replace(job, selection=selection)
    if not (job.sync or case.index.source):
        raise IdlegapError("There is no index to audit. Give --index, or source under [index] in case.toml.")
    audited, updates = _audit_until_settled(job) if wait else _audit_once(job)
    audit = audited.finding
    if (audit.damaged or not selection) and (diagnosis := diagnose(job.case)):
        unreadable = (Unchecked("reasons_unknown", problem) for problem in diagnosis.unreadable)
        audit = with_log_reasons(audit, diagnosis, job.case.catalog.lag_seconds)
        audit = audit if selection else with_healed(audit, audited, diagnosis)
        audit = replace(audit, remarks=(*audit.remarks, *unreadable))
    return replace(audited, finding=with_start_times(audit)), job.case, updates
