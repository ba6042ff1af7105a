"""Saves and loads a workspace's lab runs, probes and drills."""

from pathlib import Path

from idlegap.connections.probe.saved import load_probes
from idlegap.drills.result import Drill, Experiments, Lab
from idlegap.drills.service.result import ServiceDrill
from idlegap.io import saved

# The names of saved files start with these, so they must never change.
PREFIXES = {Lab: "lab", Drill: "drill", ServiceDrill: "service-drill"}


def save_experiment(result: Lab | Drill | ServiceDrill, workspace: Path) -> Path:
    """Save a lab run or a drill in the workspace, and return the file's path."""
    result = result.without_names() if isinstance(result, ServiceDrill) else result
    return saved.save_experiment(result, workspace, PREFIXES[type(result)])


def load_experiments(workspace: Path) -> Experiments:
    """Load every lab run, probe and drill that the workspace has saved."""
    return Experiments(
        labs=saved.load_experiments(workspace, PREFIXES[Lab], Lab),
        probes=load_probes(workspace),
        drills=saved.load_experiments(workspace, PREFIXES[Drill], Drill),
        service_drills=saved.load_experiments(workspace, PREFIXES[ServiceDrill], ServiceDrill),
    )
