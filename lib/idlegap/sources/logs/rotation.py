"""Which files are one client's."""

import re

import polars as pl

from idlegap.model.observations import LogFile

_ROTATION = r"[-._]?20\d\d-?\d\d-?\d\d(?:[-._T]\d+)*|\.gz$|(?<!\d)\.\d+(?=$|\.gz$|\.log)|[.-]old(?=$|\.gz$)"


def client_name(path: str) -> str:
    """A client is one file with its rotations."""
    folder, slash, name = path.rpartition("/")
    return folder + slash + (re.sub(_ROTATION, "", name) or name)


def labelled(table: pl.DataFrame, path: str) -> LogFile:
    return path, client_name(path), table
