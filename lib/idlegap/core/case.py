"""The model of `case.toml`: the settings of one investigation. docs/reference.md lists every key."""

import datetime as dt
import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo, available_timezones

import polars as pl
import tzlocal
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, model_validator

from idlegap.core.errors import IdlegapError, suggest
from idlegap.core.secrets import remember_url_password

DecimalMark = Literal[".", ","]


def _check_zone(name: str) -> str:
    """Return the zone's name as the time zone database spells it, so that "utc" becomes "UTC"."""
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        names = {known.lower(): known for known in available_timezones()}
        if name.lower() not in names:
            raise ValueError(f"'{name}' is not a time zone. {suggest(name, sorted(names.values()))}") from None
        return names[name.lower()]
    return name


def _check_pattern(pattern: str) -> str:
    try:
        matches_anything = pl.Series([""]).str.contains(pattern).item()
    except pl.exceptions.ComputeError:
        raise ValueError(f"'{pattern}' is not a regular expression, or uses look-around or back-references") from None
    if matches_anything:
        raise ValueError(f"'{pattern}' matches every line")
    return pattern


Zone = Annotated[str, AfterValidator(_check_zone)]
Url = Annotated[str, AfterValidator(remember_url_password)]
Pattern = Annotated[str, AfterValidator(_check_pattern)]
Names = Annotated[tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
DateOrder = Literal["dmy", "mdy"]
Language = Literal["en", "pt", "es"]


class Section(BaseModel):
    """A section of `case.toml`. It is immutable, and refuses unknown keys."""

    model_config = ConfigDict(frozen=True, defer_build=True, coerce_numbers_to_str=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        for key in given if isinstance(given, dict) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'. {suggest(key, cls.model_fields)}")
        return given


def _day_or_time(value: object) -> object:
    """Parse a text, so that a time of 00:00 stays a time and is not taken for its whole day."""
    if not isinstance(value, str) or ":" not in value:
        return value
    text = re.sub(r"(?<![0-9:])(?=[0-9]:)", "0", value.strip(), count=1)
    try:
        return dt.datetime.fromisoformat(text) if "-" in text[:5] else dt.time.fromisoformat(text)
    except ValueError:
        raise ValueError("write a time as 2026-11-03 12:00, or as 12:00 for today") from None


DayOrTime = Annotated[dt.date | dt.datetime | dt.time, BeforeValidator(_day_or_time)]


class ReportSettings(Section):
    """`[report]`: the period that a report covers, and where the report goes."""

    week: str | None = None
    since: DayOrTime | None = None
    until: DayOrTime | None = None
    earlier_logs: bool = True  # also diagnose from the logs before the period
    output_folder: Path | None = None
    diagnosis_file: Path | None = None  # lets a report's later notebooks reuse its diagnosis
    notify: Names = Field(default=(), repr=False)  # Apprise URLs
    notebook_timeout_seconds: int = Field(default=7200, gt=0)


class NotebookSettings(Section):
    """`[notebooks]`: what the notebooks open on, where their first cell says nothing."""

    since: DayOrTime | None = None  # by default, the period under [report]
    until: DayOrTime | None = None
    deploy: DayOrTime | None = None  # when a fix went live


class LogSource(Section):
    """`[[logs.sources]]`: a group of log files that share a time zone or a service."""

    paths: Names = Field(default=(), repr=False)
    timezone: Zone | None = None
    year: int | None = Field(default=None, ge=1970, le=2200)
    service: str | None = None


class UserSignature(Section):
    """`[[logs.signatures]]`: a user's pattern, and how to classify the log records that match it."""

    pattern: Pattern
    kind: Literal["failure", "recovered", "other_error", "restart", "ignore"] = "failure"


class LogFields(Section):
    """`[logs.fields]`: the field names in the documents of a log index."""

    time: str = "@timestamp"
    message: str = "message"
    host: str = "host.name"
    file: str = "log.file.path"
    offset: str = "log.offset"
    status: str = "http.response.status_code"
    path: str = "url.path"
    duration: str = "event.duration"  # in nanoseconds
    service: str = "service.name"


class Logs(LogSource):
    """`[logs]`: which logs to read, and how to interpret their lines."""

    sources: tuple[LogSource, ...] = ()
    edits: str | None = None
    success: Pattern | None = None
    failure: Pattern | None = None
    signatures: tuple[UserSignature, ...] = ()
    layouts: tuple[Pattern, ...] = ()
    fields: LogFields = Field(default_factory=LogFields)
    look_back_days: int = Field(default=28, ge=0)


class AttemptsTable(Section):
    """`[attempts]`: a table with one row for each attempt.

    A column that is not named here is found by its heading and its values.
    """

    source: str | None = None
    timezone: Zone | None = None
    time: str | None = None
    failed: str | None = None
    client: str | None = None
    error: str | None = None


class TimerSettings(Section):
    """`[[timers]]`: an idle timeout that the user knows of, such as a firewall's."""

    name: str
    seconds: Seconds


class ConnectionSettings(Section):
    """`[[connections]]`: a network path from one system to another."""

    name: str = Field(min_length=1)
    owner: str = ""
    url: Url | None = Field(default=None, repr=False)
    ca_file: str | None = None
    settings: Names = ()
    through: Names = ()  # the proxies and firewalls on the path: built-in names, or names from [[timers]]
    service: str | None = None  # the service whose logs report on this connection


class Incidents(Section):
    """`[incidents]`: the list of problems that staff fixed by hand."""

    path: str | None = None
    timezone: Zone | None = None
    working_hours: tuple[Annotated[int, Field(ge=0, le=23)], Annotated[int, Field(ge=1, le=24)]] = (8, 18)


class Database(Section):
    """`[database]`: the database that the user's statements run on."""

    url: Url | None = Field(default=None, repr=False)
    timezone: Zone | None = None
    timeout_seconds: int = Field(default=600, gt=0)


class LookupSettings(Section):
    """`[[catalog.lookups]]`: a query or file whose rows fill one field of each product's document."""

    source: str
    field: str = "variants"
    key: str = "product_id"
    parent: str | None = None
    parameters: dict[str, str] = {}


class Catalog(Section):
    """`[catalog]`: the source of the products, and how their rows map to documents."""

    products: Names = ()
    expected: str | None = None  # a file of the documents that the shop's own code would index
    variants: str | None = None
    key: str = "id"
    variant_key: str = "product_id"
    field: str = "variants"
    lookups: tuple[LookupSettings, ...] = ()
    updated_at: str = "updated_at"
    lag_seconds: Seconds = 300  # how long an edit may take to reach the index
    document_id: Names = ()
    source_key: str | None = None
    table: str | None = None
    rename: dict[str, str] = {}
    ignore: Names = ()
    numbers: Names = ()
    important: Names = ("price", "stock")
    failure_tags: Names = ("_jdbcstreamingfailure",)
    default_hash: dict[str, Any] = {}
    only_writer: bool = False  # nothing else writes the index, so a document with no row is a leftover
    gone_when: str | None = None  # an SQL condition on the products' table, such as "active = 0"
    notify: Names = Field(default=(), repr=False)  # Apprise URLs, which `audit --notify` tells of new damage

    @property
    def all_lookups(self) -> tuple[LookupSettings, ...]:
        """The configured lookups, with the `variants` shorthand as the first if it is set."""
        if not self.variants:
            return self.lookups
        return (LookupSettings(source=self.variants, field=self.field, key=self.variant_key), *self.lookups)


class Value(Section):
    """`[value]`: a column that says what each product is worth, such as its weekly sales."""

    column: str | None = None
    source: str | None = None  # by default, the catalogue's products
    key: str | None = None  # by default, the catalogue's key
    name: str = ""  # what the page calls it
    unit: str = ""


class Index(Section):
    """`[index]`: the search index to audit, live or from a file."""

    source: Url | None = Field(default=None, repr=False)
    as_of: dt.datetime | None = None
    user: str | None = None
    ca_file: str | None = None
    cloud_id: str | None = None
    timeout_seconds: int = Field(default=60, gt=0)


class ComparisonSettings(Section):
    """`[comparison]`: the two queries or files to compare, and how to match their rows and values."""

    old: str | None = None
    new: str | None = None
    key: Names = ()
    last_value: Annotated[str, BeforeValidator(str)] | None = None
    tolerance: Seconds = 0
    numbers: Names = ()
    dates: Names = ()
    text: Names = ()
    ignore: Names = ()
    null: Names = ()
    skip_totals: bool = False
    quoted_tabs: bool = False


class PipelineSettings(Section):
    """`[pipeline]`: the configuration files to review."""

    paths: Names = ()
    follow: bool = False  # take the catalogue, and any address that is not given, from the pipeline at each run
    cutoff_seconds: Seconds | None = None


class WatermarkSettings(Section):
    """`[watermark]`: the source of row changes, and the safety margins to simulate."""

    changes: str | None = None
    binlog_table: str | None = None
    margins_seconds: tuple[Seconds, ...] = (0, 5, 30, 60, 300)
    margin_seconds: Seconds | None = None
    poll_seconds: float = Field(default=60, gt=0)


class DrillSettings(Section):
    """`[drill]`: the edit that a drill makes, where it makes it, and how long it waits."""

    url: Url | None = Field(default=None, repr=False)
    index: Url | None = Field(default=None, repr=False)
    statement: str | None = None
    key: str | None = None
    idle_seconds: Seconds | None = None
    wait_seconds: Seconds | None = None
    log: Names = ()
    environment: str = ""


class AcceptedRisk(Section):
    """`[[accepted_risks]]`: a risk that the team has decided to live with."""

    risk: str
    reason: str
    date: dt.date
    topic: str | None = None  # checked against the review's rules when the case is loaded


class Case(Section):
    """The settings of one investigation, from `case.toml` or from command-line options.

    A case is immutable. Use `changed` for a copy with other settings.
    """

    format: Literal[1] = 1
    file: Path | None = None  # None when the case was given as options
    name: str = ""
    timezone: Zone = Field(default_factory=lambda: tzlocal.get_localzone_name() or "UTC")
    environment: str = ""
    language: Language = "en"
    date_order: DateOrder | None = None
    decimal_mark: DecimalMark | None = None
    report: ReportSettings = Field(default_factory=ReportSettings)
    notebooks: NotebookSettings = Field(default_factory=NotebookSettings)
    logs: Logs = Field(default_factory=Logs)
    attempts: AttemptsTable = Field(default_factory=AttemptsTable)
    timers: tuple[TimerSettings, ...] = ()
    connections: tuple[ConnectionSettings, ...] = ()
    incidents: Incidents = Field(default_factory=Incidents)
    database: Database = Field(default_factory=Database)
    catalog: Catalog = Field(default_factory=Catalog)
    value: Value = Field(default_factory=Value)
    index: Index = Field(default_factory=Index)
    comparison: ComparisonSettings = Field(default_factory=ComparisonSettings)
    pipeline: PipelineSettings = Field(default_factory=PipelineSettings)
    watermark: WatermarkSettings = Field(default_factory=WatermarkSettings)
    drill: DrillSettings = Field(default_factory=DrillSettings)
    accepted_risks: tuple[AcceptedRisk, ...] = ()
    translations: dict[Language, dict[str, str]] = {}  # for the names and texts in this case

    @model_validator(mode="after")
    def _refuse_repeated_connections(self) -> Self:
        names = [connection.name for connection in self.connections]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two connections are called '{name}'. Give each its own name.")
        return self

    @classmethod
    def of(cls, settings: dict[str, Any], origin: str = "the settings") -> Self:
        """Validate settings and return the case. An error names `origin` and the first bad key."""
        try:
            return cls.model_validate(settings)
        except ValidationError as error:
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            problem = first["msg"].removeprefix("Value error, ")
            raise IdlegapError(": ".join(filter(None, (origin, place, problem)))) from None

    def changed(self, **changes: Any) -> Self:
        """Return a copy with other settings, such as `logs={"paths": [...]}`. An empty value changes nothing."""
        return self.of(_merged(self.model_dump(), changes))

    @property
    def folder(self) -> Path:
        """The folder of `case.toml`, or the current folder if the case has no file."""
        return self.file.parent if self.file else Path()

    def path(self, name: str) -> Path:
        """Resolve a path from the settings against the case's folder."""
        return self.folder / Path(name).expanduser()

    @property
    def zone(self) -> ZoneInfo:
        """The case's time zone, in which times without an offset are read and results are shown."""
        return ZoneInfo(self.timezone)

    @property
    def database_zone(self) -> ZoneInfo:
        """The time zone of the database's times. By default it is the case's."""
        return ZoneInfo(self.database.timezone or self.timezone)


def _merged(settings: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """Merge `changes` into `settings` recursively and in place, skipping empty values."""
    for name, value in changes.items():
        if isinstance(value, dict) and isinstance(settings.get(name), dict):
            _merged(settings[name], value)
        elif value not in (None, "", [], ()):
            settings[name] = value
    return settings
