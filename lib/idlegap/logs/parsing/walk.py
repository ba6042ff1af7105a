"""Finds the log files that a case names, including those inside folders and bundles."""

import re
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path, PurePosixPath
from typing import IO

import polars as pl

from idlegap.core.case import Case
from idlegap.core.errors import IdlegapError, collect_errors
from idlegap.core.status import Unchecked
from idlegap.core.subjects import SUSPECTS
from idlegap.io.compression import decompressed
from idlegap.io.files import expand, reporting_file_errors
from idlegap.logs.parsing.bundles import MAX_DEPTH, members_of, seekable_copy
from idlegap.logs.parsing.layouts import Clock, DateOrderNeededError
from idlegap.logs.parsing.lines import NotALogError, chunks, with_date_order
from idlegap.logs.parsing.signatures import SIGNATURES
from idlegap.logs.parsing.untimed import MOST_BYTES, errors_without_times, is_a_saved_error, statuses_without_times

STDIN = Path("-")
BUFFER_BYTES = 1 << 18  # a line of traces is far longer than the usual buffer
PASTED = "the text"
_LOG_NAME = re.compile(r"(?i)(?<![a-z])(?:logs?|out|err|stdout|stderr|syslog|messages|journal)(?![a-z])|^-$")
_NEVER_A_LOG = re.compile(
    r"(?i)^(?:read_?me|leia-?me|l[eé]eme|licen[cs]e|notice|changelog)(?:\.[a-z]+)?(?<!\.log)$|^\._|^\.DS_Store$"
    r"|^gc\.log|^(?:failures|incidents|damage|differences)\.csv$"  # the JVM's collector, and our own output
    r"|\.(?:md|rst|png|jpe?g|gif|svg|conf|cnf|ini|toml|ya?ml|properties|options|sql|sh|py|rb|jar|pid|lock|pem|crt)$"
)
# These may hold pasted log lines, which idlegap cannot read.
_DOCUMENT = re.compile(r"(?i)\.(?:xlsx?|ods|docx?|odt|pptx?|pdf)$")
_TROUBLE = r"(?i:error|exception|fail|fatal|warn|timed? ?out)|\b5[0-9]{2}\b|\x00"
INSPECTED_BYTES = 1 << 20  # how much of a file without timestamps is searched for signs of trouble
BANNER_BYTES = 4096  # a file that is named like a log, but is this small, may hold just a start-up banner

Visit = Callable[[str, IO[bytes], Clock], None]
VisitTable = Callable[[str, IO[bytes], Clock], bool]  # returns whether the file was a table, and was read


def has_logs(case: Case) -> bool:
    """Return whether the case names any logs."""
    return any(source.paths for source in (case.logs, *case.logs.sources))


def sources_of(case: Case, problems: list[str] | None = None) -> dict[Path | str, Clock]:
    """Return each log file or index URL of the case, with the settings for reading its times.

    If several sources name one file, the last one's settings apply.
    """
    clocks: dict[Path | str, Clock] = {}
    for source in (case.logs, *case.logs.sources):
        zone = source.timezone or case.logs.timezone or case.timezone
        clock = Clock(zone, source.year or case.logs.year, case.date_order, case.logs.layouts, source.service)
        for pattern in source.paths:
            if "://" in pattern:
                clocks[pattern] = clock
                continue
            with collect_errors(problems):
                paths = [STDIN] if pattern == "-" else expand(pattern, case.folder)
                clocks |= dict.fromkeys(paths, clock)
    return clocks


@contextmanager
def _opened(path: Path) -> Iterator[IO[bytes]]:
    with open(sys.stdin.fileno() if path == STDIN else path, "rb", BUFFER_BYTES, closefd=path != STDIN) as file:
        if file.seekable():
            yield file
        else:
            with seekable_copy(file) as copy:
                yield copy


@contextmanager
def _naming_in_errors(label: str) -> Iterator[None]:
    """Put the file's name in front of any error that is raised inside the block."""
    name = "standard input" if label == "-" else label
    with reporting_file_errors(name):
        try:
            yield
        except IdlegapError as error:
            if str(error).startswith((f"{name}/", f"{name}: ")):  # it already names the file, or a member of it
                raise error from None
            raise IdlegapError(f"{name}: {error}") from None


def _is_harmless(text: bytes) -> bool:
    """Return whether the text has no sign of an error, so that skipping it cannot hide a failure."""
    known = (*(signature.pattern for signature in SIGNATURES), SUSPECTS["server"].in_errors)
    anything = "|".join(f"(?:{pattern})" for pattern in (_TROUBLE, *known))
    return not pl.Series([text.decode(errors="replace")]).str.contains(anything).item()


class Walk:
    """A walk through files and bundles that passes each log to `visit`, and lists the files that it skips."""

    def __init__(
        self, case: Case, visit: Visit, problems: list[str] | None = None, visit_table: VisitTable | None = None
    ) -> None:
        self.case, self.visit, self.problems, self.visit_table = case, visit, problems, visit_table
        self.empty: list[str] = []
        self.skipped: list[Unchecked] = []
        self.undated: list[pl.DataFrame] = []  # the errors of each file that has no dates
        self.undated_requests: Counter[int] = Counter()  # by status
        self._first_error = ""
        self._first_text: tuple[str, bytes] | None = None  # of the skipped files that mention an error

    def through(self, path: Path, clock: Clock) -> None:
        """Visit one file, or each log inside it if it is a bundle."""
        folder = self.case.folder
        label = (path.relative_to(folder) if path.is_relative_to(folder) else path).as_posix()
        with collect_errors(self.problems), _naming_in_errors(label), _opened(path) as file:
            self._take(label, file, clock, depth=0)

    def through_text(self, text: str, clock: Clock) -> None:
        """Visit a text that was pasted, as if it were a log file."""
        with _naming_in_errors(PASTED):
            self._take_log(PASTED, BytesIO(text.strip("\n").encode(errors="replace") + b"\n"), clock)

    def _take(self, label: str, file: IO[bytes], clock: Clock, depth: int) -> None:
        name = PurePosixPath(label).name
        if _NEVER_A_LOG.search(name):
            self.skipped.append(Unchecked("not_a_log", label))
        elif not decompressed(file).read(1):
            self.empty.append(label)  # a rotation leaves one behind
        elif self.visit_table and self.visit_table(label, file, clock):
            return
        elif _DOCUMENT.search(name):
            self.skipped.append(Unchecked("unknown_file", label))
        elif (members := members_of(file)) is not None:
            if depth >= MAX_DEPTH:
                raise IdlegapError(f"its bundles are nested deeper than the limit of {MAX_DEPTH}.")
            for member, stream in members:
                self._take_member(f"{label}/{member}".rstrip("/"), stream, clock, depth + 1)
        else:
            self._take_log(label, file, clock)

    def _take_member(self, label: str, stream: IO[bytes] | None, clock: Clock, depth: int) -> None:
        if stream is None:  # a link whose target is not in the bundle
            self.skipped.append(Unchecked("unknown_file", label))
            return
        with seekable_copy(stream) as copy, collect_errors(self.problems), _naming_in_errors(label):
            self._take(label, copy, clock, depth)

    def _visit_with_date_order(self, label: str, file: IO[bytes], clock: Clock) -> None:
        try:
            self.visit(label, file, clock)
        except DateOrderNeededError:
            self.visit(label, file, with_date_order(chunks(decompressed(file)), clock))

    def _take_log(self, label: str, file: IO[bytes], clock: Clock) -> None:
        """Visit a file. If it is not a log, skip it, unless its name and content suggest that it should be one."""
        try:
            self._visit_with_date_order(label, file, clock)
        except NotALogError as error:
            content = decompressed(file).read(MOST_BYTES + 1)
            name = "standard input" if label == "-" else label
            is_named_like_a_log = _LOG_NAME.search(PurePosixPath(label).name)
            limit = BANNER_BYTES if is_named_like_a_log else INSPECTED_BYTES
            text = content[: limit + 1]
            is_harmless = len(text) <= limit and _is_harmless(text)
            is_saved = bool(is_named_like_a_log) and not is_harmless and is_a_saved_error(content)
            if self._take_undated(name, content, is_an_error=is_saved or label in ("-", PASTED)):
                return
            may_have_times = re.search(rb"[0-9]:[0-9][0-9]|[0-9]{6}", text)
            if is_named_like_a_log and (may_have_times or not is_harmless):
                raise NotALogError(str(error)) from None
            self._first_error = self._first_error or f"{label}: {error}"
            self._first_text = self._first_text or (None if is_harmless else (label, content))
            self.skipped.append(Unchecked("not_a_log" if is_harmless else "unknown_file", label))

    def _take_undated(self, name: str, content: bytes, is_an_error: bool) -> bool:
        """Keep the errors and count the requests in a text with no dates. Return whether it has any."""
        errors, statuses = errors_without_times(content, self.case.logs, is_an_error), statuses_without_times(content)
        if errors is not None:
            self.undated.append(errors.with_columns(file=pl.lit(name)))
        if statuses:
            self.undated_requests += statuses
            self.skipped.append(Unchecked("undated_requests", name, statuses.total()))
        return errors is not None or bool(statuses)

    def take_a_skipped_error(self) -> bool:
        """Take the only file that was given for a pasted error, if it mentions one. Return whether it does."""
        is_alone = self._first_text is not None and len(self.skipped) == 1
        if is_alone and self._first_text and self._take_undated(*self._first_text, is_an_error=True):
            self.skipped.clear()
        return bool(self.undated)

    def raise_if_any_skipped(self) -> None:
        """Raise an error that says why a file was skipped, if any was. Call this when no log was found."""
        if self._first_error:
            raise IdlegapError(self._first_error)
        if self.skipped:
            name = self.skipped[0].detail
            raise IdlegapError(f"{name}: by its name this is no log, and no other file is one. If it is, call it .log.")
        if self.empty:
            raise IdlegapError(f"{self.empty[0]}: the file is empty, so it has no timestamp to read.")
