"""The command line. Each command imports what it needs when it runs, so that --help is quick."""

import gc
import io
import os
import signal
import sys
from typing import Annotated

import typer
from typer import Option

from idlegap.cli.audits import audit
from idlegap.cli.checks import compare, diagnose, review, snapshot
from idlegap.cli.drills import drill
from idlegap.cli.experiments import lab, probe
from idlegap.cli.help import GroupedCommand
from idlegap.cli.workspaces import init, report

app = typer.Typer(
    help="Find out why the first request of the day fails, what it damaged, and whether your fix works.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (init, report, diagnose, snapshot, audit, compare, review, probe, lab, drill):
    app.command(cls=GroupedCommand)(_command)


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"idlegap {version('idlegap')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


def main() -> None:
    # Polars' threads then reuse each other's freed memory, and give it back sooner, which lowers the peak.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "narenas:1,muzzy_decay_ms:0")
    # The arrays are small, and idle threads of the linear algebra library would spin on the reader's cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Findings are many small objects with no cycles, which the collector would walk again and again.
    gc.set_threshold(200_000)
    # A scheduler's stop, or a closed terminal, unwinds as Ctrl-C does: servers end and partial files go.
    for name in ("SIGTERM", "SIGHUP"):
        signal.signal(getattr(signal, name, signal.SIGTERM), signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(encoding="utf-8")  # a scheduler's locale may be ASCII
    try:
        app()
    except Exception as error:
        from idlegap.core.errors import IdlegapError
        from idlegap.core.secrets import redact

        if isinstance(error, IdlegapError | OSError | MemoryError):
            print(f"idlegap: {redact(str(error)) or 'out of memory.'}", file=sys.stderr)
        else:  # our own fault; status 1 would read as a finding
            import traceback

            print(redact(traceback.format_exc()), file=sys.stderr)
        sys.exit(2)
    finally:
        gc.freeze()  # or Python would walk every object once more as it ends
