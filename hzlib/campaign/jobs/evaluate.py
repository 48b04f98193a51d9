"""Measure the refined states of a batch."""

from functools import partial
from pathlib import Path

from hzlib.campaign.batches import Task, read_batch, work, write_batch
from hzlib.campaign.jobs import Job
from hzlib.config.evaluation import EvaluateSettings
from hzlib.network.fidelity import fidelity_columns
from hzlib.solver.evaluate import evaluate
from hzlib.store.code import code_digest
from hzlib.store.digests import digest
from hzlib.store.results import save_results
from hzlib.store.states import load_state
from hzlib.store.systems import read_systems, record_of
from hzlib.systems.hamiltonian import Hamiltonian
from hzlib.systems.lines import lines, neighbours

Neighbour = tuple[str, Hamiltonian, Path]  # the swept parameter, and the point below with its state


def run(job: Job, systems: Path, refined: Path, output: Path) -> None:
    files, campaign, table = job.plan.files, job.plan.campaign, list(read_systems(systems))
    entries, along = read_batch(refined), campaign.finetune.along
    solved = {entry["row"]: entry for entry in entries if "error" not in entry}
    below = neighbours(lines(table, along))
    tasks = []
    for row, entry in solved.items():
        sources, neighbour = [entry["digest"], record_of(table[row])], None
        if along and (other := solved.get(below.get(row))):
            neighbour = along, table[other["row"]], files.states / other["file"]
            sources += [other["digest"], record_of(neighbour[1])]
        key = digest(*sources, campaign.seed, campaign.evaluate, code_digest(__name__))
        state = files.states / entry["file"]
        make = partial(_measure, campaign.evaluate, campaign.seed, state, neighbour)
        tasks.append(Task(row, table[row], files.results_of("evaluate") / f"{key}.h5", make))
    measured = [one | {"state": solved[one["row"]]["file"]} for one in work(job, "evaluate", tasks)]
    write_batch(output, [entry for entry in entries if "error" in entry] + measured)


def _measure(
    settings: EvaluateSettings,
    seed: int,
    refined: Path,
    neighbour: Neighbour | None,
    system: Hamiltonian,
    output: Path,
) -> None:
    state = load_state(refined)
    result = evaluate(system, state, settings, seed=seed)
    if neighbour and result.row["method"] != "family":  # which has its own susceptibility
        along, other, path = neighbour
        points = (other, load_state(path).state), (system, state.state)
        result = result.with_columns(fidelity_columns(along, *points))
    save_results(output, [result])
