"""Runs the service for the length of a drill, and keeps its output."""

import os
import subprocess
import sys
import tempfile
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Self

from idlegap.drills.service import stopper

MOST_OUTPUT_BYTES = 2**16  # that are read back at a time


class Service:
    """A context manager that starts a shell command, and ends it with all its children. `output` is then kept."""

    def __init__(self, command: str, variables: Mapping[str, str]) -> None:
        self.command, self.variables = command, variables
        with tempfile.NamedTemporaryFile(prefix="idlegap-service-", suffix=".log", delete=False) as file:
            self.output = Path(file.name)

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self) -> None:
        self._mark = uuid.uuid4().hex
        with self.output.open("ab") as output:
            self._shell = subprocess.Popen(
                self.command,
                shell=True,
                env={**os.environ, **self.variables, stopper.MARK: self._mark},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,  # Ctrl-C is for the drill
            )
        command = [sys.executable, "-P", stopper.__file__, self._mark, str(self._shell.pid)]
        self._stopper = subprocess.Popen(command, stdin=subprocess.PIPE, start_new_session=True)

    def stop(self) -> None:
        if self._stopper.returncode is None:
            self._stopper.communicate()
        self._shell.poll()

    @property
    def process_ids(self) -> set[int]:
        return {process.pid for process in stopper.processes_of(self._mark, self._shell.pid)}

    @property
    def exit_status(self) -> int | None:
        """The command's exit status, or None while the service runs. It may have put itself in the background."""
        status = self._shell.poll()
        return None if status == 0 and self.process_ids else status

    @property
    def output_size(self) -> int:
        return self.output.stat().st_size

    def output_since(self, size: int) -> str:
        with self.output.open("rb") as file:
            file.seek(max(size, self.output_size - MOST_OUTPUT_BYTES))
            return file.read().decode(errors="replace")
