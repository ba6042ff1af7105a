"""The sentences that say what a result could not check. Every view shows them after the verdict."""

from collections.abc import Sequence

from idlegap.core.display.blocks import Block, Note
from idlegap.core.display.language import _, duration, ngettext
from idlegap.core.status import Unchecked

MAX_SHOWN_PER_KIND = 5  # a support bundle may hold hundreds of files that are not logs
MOST_IN_BRIEF = 3


def unchecked_text(item: Unchecked) -> str:
    """Return the translated message for one unchecked item."""
    name, count, time = item.detail, int(item.amount), duration(abs(item.amount))
    match item.what:
        case "unreadable":
            return _("Could not be read: {problem}", problem=name)
        case "unknown_file":
            return _("{name} was passed over: it could not be read as a log, and may hold errors.", name=name)
        case "not_a_log":
            return _("{name} was passed over: it is not a log.", name=name)
        case "no_client_log":
            return _("No log of the pipeline or the application was read.")
        case "logs_begin_later":
            return _("The logs begin after this period, on {name}.", name=name)
        case "no_successes":
            return _("The logs show no request that succeeded.")
        case "unexplained_errors":
            return _("Errors in the logs that are not understood, and may be failures: {n}.", n=count)
        case "undated_errors":
            return _(
                "Errors in {name} that have no time, and could not be matched to failed requests: {n}.",
                name=name,
                n=count,
            )
        case "undated_requests":
            return _(
                "{name} has {n} requests with no times, so their cause cannot be found. Log them with their times, as "
                "`docker logs --timestamps` and journald do.",
                name=name,
                n=count,
            )
        case "may_keep_to_a_timer":
            return _(
                "{n} unusual requests may keep to a timer. More days of logs would tell. An example: {name}.",
                name=name,
                n=count,
            )
        case "no_durations":
            return _(
                "{n} requests may have hung. The log does not show when they began, so it cannot show whether they "
                "followed an idle gap. Log each request's duration, such as $request_time in nginx.",
                n=count,
            )
        case "clock_may_be_ahead":
            return _(
                "A line often comes a second or two after a pause ends. If its log's clock is ahead, it may follow an "
                "idle timeout. Check that the logs' clocks agree. The line: {name}.",
                name=name,
            )
        case "untimed_lines":
            return _(
                "Lines of {name} whose time was not recognised, and that were not read: {n}. Add their layout to "
                "case.toml.",
                name=name,
                n=count,
            )
        case "other_layout":
            return _(
                "For {time}, {name} has unfamiliar lines and no request. Its requests may be in another layout there.",
                name=name,
                time=time,
            )
        case "cut_short":
            return _("{name} ends in the middle of a record, so it may have been cut short.", name=name)
        case "partial_export":
            return _("{name} says that it is only a part of the results. Export every page.", name=name)
        case "otlp_logs":
            return _(
                "Batches of logs in {name}, which were not read, since only its traces are: {n}.", name=name, n=count
            )
        case "routine_lines":
            return _("Lines of {name} that are no request, no error and no warning: {n}.", name=name, n=count)
        case "pooled":
            return _(
                "{n} logs were pooled as the hosts of one service, {name}. If they are not, give each its `service` in "
                "case.toml.",
                name=name,
                n=count,
            )
        case "same_requests":
            return _("The requests in {name} were not counted, since another log has the same ones.", name=name)
        case "no_outcome":
            return _("Rows of {name} that do not say whether the attempt failed: {n}.", name=name, n=count)
        case "failed_connects":
            return ngettext(
                "{n} request could not connect, or timed out.", "{n} requests could not connect, or timed out.", count
            )
        case "holes":
            return _("Log data of {name} are missing for {time} in all.", name=name, time=time)
        case "host_silent":
            return _(
                "The host {name} has no data for {time}, while the other hosts have. Its log may be incomplete.",
                name=name,
                time=time,
            )
        case "fix_not_shown":
            return _(
                "{name} failed on a timer before this period. The same conditions have since come up too seldom "
                "({n}) to show a fix.",
                name=name,
                n=count,
            )
        case "sampled":
            return _(
                "{name} holds only a sample of the attempts, so its idle gaps look longer than they were. Export every "
                "attempt to find the cause.",
                name=name,
            )
        case "server_closes_unused":
            return _(
                "The server's log was set aside. Its idle closes come {time} after the last use, which does not fit "
                "the failures. The log may be in another time zone: give that under [[logs.sources]] in case.toml. "
                "Or the network cuts first, and the server closes later.",
                time=time,
            )
        case "polls_ceased":
            return _("{name} has not polled in the last {time} of its log. It may hang.", name=name, time=time)
        case "period_not_covered":
            return _("The logs do not cover {time} of the period {name}.", name=name, time=time)
        case "server_zone":
            return _(
                "The server's log was set aside, because it seems to be in another time zone. Give its zone under "
                "[[logs.sources]] in case.toml."
            )
        case "log_moved":
            return _(
                "The errors in {name} line up with the failed requests when moved by {time}, so it was read in that "
                "other time zone.",
                name=name,
                time=time,
            )
        case "edits_zone":
            return _(
                "The edits fit the failures only when moved by {time}, so they are in another time zone than the log, "
                "and were not used. Give their zone with --db-tz, or timezone under [database].",
                time=time,
            )
        case "edits_unmatched":
            return _(
                "Most failures follow none of the edits, so the edits were not used. Check their time zone (--db-tz), "
                "and that they hold every edit, not just each row's last."
            )
        case "last_edits_only":
            return _(
                "Some edits are not known, for example because the table keeps only each row's last edit. So the "
                "cut-off may be shorter than it looks, and a time without failures proves no fix."
            )
        case "no_catalogue":
            return _(
                "Without a catalogue, idlegap cannot find products that are out of date, missing or withdrawn. "
                "Nor can it tell whether a product with no variants should have some."
            )
        case "no_variants":
            return _("No variants were given, so they were not compared.")
        case "no_edit_times":
            return _("The catalogue has no edit times, so a product that was just edited counts as stale or missing.")
        case "no_read_time":
            return _("The dump does not say when it was taken. Give --as-of.")
        case "pending":
            return ngettext(
                "{n} product differs from its row, and was edited too recently to judge. Audit again in a while.",
                "{n} products differ from their rows, and were edited too recently to judge. Audit again in a while.",
                count,
            )
        case "undecided":
            return _(
                "Products edited after the dump's newest document: {n}. Either the pipeline has stopped, or the "
                "dump is older than the catalogue. Give --as-of to tell which.",
                n=count,
            )
        case "unchecked_fields":
            return _(
                "Not checked, since another program, or code that idlegap does not follow, makes them: {names}. To "
                "accept that, use --ignore.",
                names=name,
            )
        case "other_fields":
            return _("Not checked, since no expected document has them: {names}.", names=name)
        case "not_in_source":
            return _(
                "Not checked, since the index's mapping leaves them out of _source: {names}. To accept that, use "
                "--ignore.",
                names=name,
            )
        case "other_documents":
            return _(
                "Documents that are no products, such as {name}, were left out of the audit: {n}.", name=name, n=count
            )
        case "written_without_a_row":
            return _(
                "Documents that were written lately, and match no row: {n}, such as {name}. Audit the whole index.",
                n=count,
                name=name,
            )
        case "unknown_keys":
            return _("Keys with neither a row nor a document: {n}, such as {name}.", n=count, name=name)
        case "no_write_times":
            return _("The index cannot be searched by @timestamp, so a document written without an edit is not seen.")
        case "two_indexes":
            return _(
                "Two indexes hold the same products, as during a reindex, and only the first was audited: {names}.",
                names=name,
            )
        case "no_values":
            return _("None of the listed products has a value in {name}. Check the key under [value].", name=name)
        case "other_prices":
            return _(
                "The index has prices that no expected document has: {names}. They may be left over from an old "
                "offer. If another program writes them, use --ignore.",
                names=name,
            )
        case "empty_lookup":
            return _(
                "The lookup for {name} found no row for any product. Check the column that links its rows to the "
                "products. If no product should have any, use --ignore.",
                name=name,
            )
        case "shared_ids":
            return _(
                "Some products share a document id, such as {name}, so {n} of them may be missing from search. If "
                "those rows are versions of one product, name the column that identifies it with --key.",
                n=count,
                name=name,
            )
        case "uncertain_documents":
            return _(
                "For {n} of the products, idlegap cannot tell whether the pipeline indexes them, or under which id.",
                n=count,
            )
        case "other_indexes":
            return _("The pipeline also writes to indexes that were not read: {names}.", names=name)
        case "other_inputs":
            return _("The pipeline also has a {name} input, whose events are not known.", name=name)
        case "replica":
            return _("The database is a replica, and was {time} behind its primary.", time=time)
        case "replica_behind":
            return _(
                "The database is a replica, and was {time} behind its primary. Changes in that time could not be "
                "checked. Audit against the primary.",
                time=time,
            )
        case "replica_lag_unknown":
            return _(
                "The database seems to be a replica, and its lag is not known. Audit against the primary before you "
                "delete anything."
            )
        case "rounded_dump":
            return _(
                "The dump has rounded the large integers in {names}, so they were not checked. Give elasticdump "
                "--support-big-int, or use `idlegap snapshot`.",
                names=name,
            )
        case "edits_unread":
            return _("The times of edits could not be read from the database: {problem}", problem=name)
        case "statement_not_tried":
            return _("A statement could not be tried on this database. {problem}", problem=name)
        case "ignored_fields":
            return _("Ignored, as asked: {names}.", names=name)
        case "reasons_unknown":
            return _(
                "Some reasons for damage may be missing, since a source could not be read: {problem}", problem=name
            )
        case "rules":
            return _("Rules that could not be checked: {n}.", n=count)
        case "cutoff_assumed":
            return _(
                "The connection is guarded only after {time}, and many networks cut sooner. Measure the cut-off with "
                "`idlegap probe`, or give --cutoff.",
                time=time,
            )
        case "cutoff_unmeasured":
            return _(
                "The logs show failures, but not after how long idle, so the cut-off may be far lower. Measure it with "
                "`idlegap probe`, or give --cutoff."
            )
        case "cutoff_unknown":
            return _(
                "Nothing is known to cut a connection, and nothing is sure to guard it. Measure the cut-off with "
                "`idlegap probe`, or give --cutoff."
            )
        case "source_code":
            rest = _("Not understood: the rest of the source code, which may keep other connections.")
            return " ".join([rest, _("Nothing was found in {name}.", name=name)]) if name else rest
        case "folders_skipped":
            return _("These folders were skipped: {name}. To review one, name it.", name=name)
        case "guard_unknown":
            return _(
                "For {n} of the connections, it is not known whether a guard acts in time. Give their clients' "
                "settings files, and run `idlegap probe`.",
                n=count,
            )
        case "settings_unread":
            return _("Not all settings are known. {problem}", problem=name)
        case "not_settings":
            return _("{name} was passed over: it holds no settings that idlegap knows.", name=name)
        case "timers_unread":
            return _("The case's own timers could not be read, so only defaults are named. {problem}", problem=name)
        case "cutoff_contradicted":
            return _("The cut-off that was given is above the measured one, which is at most {time}.", time=time)
        case "no_watermark_found":
            return _(
                "No watermark could be taken from the data, so a changed boundary would not show. Try --last-value."
            )
        case "one_watermark":
            return _("Only the watermark {value} was tried, which can hide a changed boundary.", value=name)
        case "rows_passed_over":
            return _("Rows of {name} that were taken for titles, headings or padding: {n}.", name=name, n=count)
        case "no_changes":
            return _("No changes were seen. Under [watermark], give the binary log or a table that covers the period.")
        case "lag_is_a_floor":
            return _("Lag from the binary log is a lower bound: a slow statement outside a transaction shows none.")
        case "changes_unread":
            return _(
                "Changes in the binary log that could not be read: {n}. They were logged as statements, lack their key "
                "or edit time, or came before columns were moved. Set binlog_row_image and binlog_row_metadata to "
                "FULL.",
                n=count,
            )
        case "clock_not_moved":
            return _(
                "If the new query uses a view or a function that delays new rows, those rows count as lost here. "
                "idlegap cannot move this database's clock forward to check."
            )
        case "poller_unknown":
            return _("The statement at {place} could not be followed, so its watermark was not studied.", place=name)
        case "longer_idle":
            return _("Longer idle times than {time} were not tried.", time=time)
        case "not_probed":
            return _("Could not be probed. {problem}", problem=name)
        case "void_trial":
            return _("The drill is void, so it says nothing about the fix.")
        case "easier_drill":
            return _("This drill asked less than an earlier one that failed. Repeat that one.")
        case "lookup_not_seen":
            return _(
                "The drill did not see the lookup run after the wait, so a cache may have answered. Give the "
                "pipeline's files ([pipeline] paths), or the pipeline's log (--log) with the lookup logging at "
                "DEBUG."
            )
        case "success_not_seen":
            return _(
                "The drill did not see the lookup succeed, so the pipeline may have hidden a failure and kept the "
                "old values. Give the log that the pipeline is writing (--log), or a CALL that also changes a "
                "variant."
            )
        case "restart_not_seen":
            return _(
                "The drill could not rule out a restart of the pipeline, which would have opened a fresh "
                "connection. Give the log that the pipeline is writing (--log), at INFO level, and drill again."
            )
        case "reconnected":
            return _(
                "The pipeline opened a new connection during the wait, so it was not idle for all of it. Drill "
                "again. If your fix renews connections, give an --idle in which it does so three times."
            )
        case "connections_not_seen":
            return _(
                "The drill could not see the pipeline's connections, so one may have been opened during the wait. "
                "Give its account the PROCESS privilege, or on PostgreSQL pg_read_all_stats, and drill again."
            )


def unchecked_blocks(unchecked: Sequence[Unchecked]) -> list[Block]:
    """Return a paragraph for each kind of unchecked item.

    The kinds that could hide damage come first. The others follow as notes.
    """
    blocks: list[Block] = []
    ordered = sorted(unchecked, key=lambda item: not item.could_hide_damage)
    for what in dict.fromkeys(item.what for item in ordered):
        items = [item for item in ordered if item.what == what]
        sentences = [unchecked_text(item) for item in items[:MAX_SHOWN_PER_KIND]]
        if len(items) > MAX_SHOWN_PER_KIND:
            sentences.append(_("More of the same kind, which --json lists: {n}.", n=len(items) - MAX_SHOWN_PER_KIND))
        text = " ".join(sentences)
        blocks.append(text if items[0].could_hide_damage else Note(text))
    return blocks


def brief_unchecked(unchecked: Sequence[Unchecked]) -> list[Block]:
    """Return one paragraph with the first few items that could hide damage, or that a verdict rests on."""
    telling = [
        item
        for item in unchecked
        if item.could_hide_damage or item.what in ("pooled", "log_moved", "folders_skipped", "no_write_times")
    ]
    firsts = list({item.what: item for item in reversed(telling)}.values())[::-1][:MOST_IN_BRIEF]
    sentences = [unchecked_text(item) for item in firsts]
    if len(telling) > len(firsts):
        sentences.append(_("More that was not checked: {n}.", n=len(telling) - len(firsts)))
    return [" ".join(sentences)] if sentences else []
