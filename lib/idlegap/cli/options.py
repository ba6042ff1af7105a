"""What the commands share: their options, the case that those make, and how a command ends."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Option

if TYPE_CHECKING:
    from idlegap.api.result import Result
    from idlegap.core.case import Case


SERVERS, FILES = "Reaching the servers", "Reading files and times"  # groups of options that several commands have


def option(help_text: str, metavar: str, *names: str, group: str | None = None) -> Any:
    return Option(*names, help=help_text, metavar=metavar, show_default=False, rich_help_panel=group)


Json = Annotated[bool, Option("--json", help="Print the result as one JSON object.")]
Verbose = Annotated[bool, Option("--verbose", "-v", help="Print the tables and the details too.")]
CaseFile = Annotated[
    Path | None,
    option(
        "Take the other settings from this workspace or .toml file. With no input, ./case.toml is used.",
        "CASE",
        "--case",
    ),
]
Lang = Annotated[str | None, option("The language of the result: en, pt or es.", "LANG")]
Out = Annotated[Path | None, option("Write the full results to this folder.", "DIR")]
Zone = Annotated[
    str | None,
    option(
        "The time zone of the output, and of times that have no offset. Default: this machine's.", "ZONE", group=FILES
    ),
]
DbZone = Annotated[
    str | None, option("The time zone of the database and its exports. Default: --tz.", "ZONE", group=FILES)
]
DateOrder = Annotated[str | None, option("How to read a date such as 03/04/2026: dmy or mdy.", "ORDER", group=FILES)]
DecimalMark = Annotated[
    str | None, option("The decimal mark in files, '.' or ','. It decides what 1.200 means.", "MARK", group=FILES)
]
Db = Annotated[
    str | None,
    option(
        "The database: a mysql://, mariadb://, postgresql:// or jdbc: URL, or an SQLite file.", "URL", group=SERVERS
    ),
]
CaFile = Annotated[str | None, option("The certificate authority of the search server.", "FILE", group=SERVERS)]
CloudId = Annotated[
    str | None, option("An Elastic Cloud ID. With it, give the index by its name alone.", "ID", group=SERVERS)
]
User = Annotated[
    str | None, option("The search server's user. Put the password in IDLEGAP_INDEX_PASSWORD.", "NAME", group=SERVERS)
]


def case_of(file: Path | None, has_input: object, **changes: Any) -> "Case":
    from idlegap.api.cases import load_case
    from idlegap.core.case import Case

    if file or (not has_input and Path("case.toml").is_file()):
        return load_case(file or ".", **changes)
    return Case().changed(**changes)


def from_here(name: Any, file: Path | None) -> Any:
    """A path on the command line starts from this folder, and one in a case from the case's."""
    if isinstance(name, list):
        return [from_here(item, file) for item in name]
    return str(Path(name).absolute()) if name and file and name != "-" and ":" not in name else name


def finish(
    result: "Result[Any]", as_json: bool, out: Path | None = None, found: bool = False, verbose: bool = True
) -> None:
    if out:
        result.save(out)
    if as_json:
        print(result.to_json())
    else:
        print(result if verbose else result.brief())
    raise typer.Exit(int(found))


def refusal(message: str) -> Exception:
    from idlegap.core.errors import IdlegapError

    return IdlegapError(message)


def idle_times(given: str) -> list[float]:
    """Return the seconds that --idle lists."""
    try:
        return [float(text) for text in given.split(",") if text.strip()]
    except ValueError:
        raise refusal(f"--idle takes seconds with commas between them, such as 60,400,4000, not '{given}'.") from None
