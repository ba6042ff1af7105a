"""Makes a workspace. Nothing that exists is overwritten."""

from pathlib import Path

from idlegap.io.files import bundled
from idlegap.io.write_gate import creating, is_taken
from idlegap.report.workspace.notebooks import notebooks_for

_NOT_COPIED = (".idlegap", "history", "reports", "__pycache__", ".ipynb_checkpoints")


def _is_generator_script(path: Path, folder: Path) -> bool:
    return path.suffix == ".py" and path.parent == folder


def _files_in(folder: Path) -> dict[str, bytes]:
    paths = (
        path.relative_to(folder)
        for path in sorted(folder.rglob("*"))
        if path.is_file() and not _is_generator_script(path, folder)
    )
    return {path.as_posix(): (folder / path).read_bytes() for path in paths if not set(path.parts) & set(_NOT_COPIED)}


def init(
    folder: Path, example: bool = False, case_text: str | None = None, service: bool = False
) -> dict[str, list[str]]:
    """Make a workspace from the template or an example, and return the file names under "created" and "kept".

    `case_text` replaces the template's case.toml. A file that already exists is kept as it is.
    """
    example_folder = bundled("data") / ("service-example" if service else "example")
    files = _files_in(example_folder if example or service else Path(__file__).parent / "template")
    files |= {f"notebooks/{name}": text.encode() for name, text in notebooks_for(example, service).items()}
    if case_text:
        files["case.toml"] = case_text.encode()
    outcome: dict[str, list[str]] = {"created": [], "kept": []}
    for name, content in files.items():
        path = folder / name
        is_kept = is_taken(path)
        outcome["kept" if is_kept else "created"].append(name)
        if not is_kept:
            with creating(path) as file:
                file.write(content)
    return outcome
