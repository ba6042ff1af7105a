"""A real JupyterLab on loopback, and its notebooks in a browser."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

from idlegap.drills.lab.server import free_port

PATIENCE_MS = 120_000
_KERNEL = "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel"
_QUIET = (
    "--no-browser",
    "--allow-root",
    "--LabApp.news_url=None",
    "--LabApp.extension_manager=readonly",
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
)


@contextmanager
def jupyterlab(workspace, home):
    """Serve a workspace, and give the server's address. `home` takes Jupyter's own files."""
    port = free_port()
    places = {f"JUPYTER{name}_DIR": str(home / name) for name in ("_CONFIG", "_DATA", "_RUNTIME", "LAB_WORKSPACES")}
    command = [sys.executable, "-m", "jupyterlab", "--ip=127.0.0.1", f"--port={port}", *_QUIET]
    command += ["--IdentityProvider.token=test", "--expose-app-in-browser"]
    environment = {**os.environ, **places, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    with subprocess.Popen(command, cwd=workspace, env=environment, stderr=subprocess.DEVNULL) as lab:
        try:
            while not list((home / "_RUNTIME").glob("jpserver-*.json")):
                assert lab.poll() is None
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}"
        finally:
            lab.terminate()


def opened(browser, address, name):
    """The page of one notebook, tall enough that every cell is drawn, with its kernel ready."""
    page = browser.new_page(viewport={"width": 1200, "height": 12000})
    page.set_default_timeout(PATIENCE_MS)
    page.goto(f"{address}/lab/tree/notebooks/{name}.ipynb?token=test&reset")
    page.wait_for_function(f"{_KERNEL}?.status === 'idle'")
    return page


def start_running(page):
    page.evaluate("() => { window.run = jupyterapp.commands.execute('notebook:run-all-cells') }")


def run_all(page):
    start_running(page)
    page.evaluate("window.run")
