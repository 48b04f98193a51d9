"""What a job asks for, and how it keeps to what it was given."""

import os
import signal
import subprocess
import sys

import pytest

from hzlib.campaign import resources, slurm
from hzlib.campaign.plan import make_plan
from hzlib.config.campaign import Campaign
from hzlib.config.cluster import ClusterSettings
from hzlib.errors import HzlibError
from hzlib.store.systems import save_systems
from hzlib.systems.load import load_systems
from hzlib.workers import Failure, in_workers

RULES = "load_systems", "pool", "burn_in", "train", "finetune", "evaluate", "report"


def asked(cluster, rule, attempt=1, uses_a_gpu=True):
    def value(name, one):
        growing = [attempt] if name in ("mem_mb", "runtime") else []
        return one(None, *growing) if callable(one) else one

    wanted = resources.requests(cluster, rule, lambda _: uses_a_gpu)
    return {name: found for name in wanted if (found := value(name, wanted[name])) is not None}


def test_a_cpu_only_cluster_is_one_setting_away():
    cluster = ClusterSettings(gpus=0, partition="cpu", gpu_partition="gpu", gpu_model="a100")
    for rule in RULES:
        assert (
            "gres" not in asked(cluster, rule) and asked(cluster, rule)["slurm_partition"] == "cpu"
        )


def test_a_rule_can_do_without_its_gpu():
    cluster = ClusterSettings(cpu_only=["evaluate"])
    with_gpu = [rule for rule in RULES if "gres" in asked(cluster, rule)]
    assert with_gpu == ["burn_in", "train", "finetune"]


def test_gpu_jobs_go_to_their_partition_with_their_model():
    cluster = ClusterSettings(account=123, gpus=4, nodes=2, gpu_partition="gpu", gpu_model="a100")
    train, idle = asked(cluster, "train"), asked(cluster, "finetune", uses_a_gpu=False)
    assert (train["gres"], train["nodes"], train["slurm_partition"]) == ("gpu:a100:4", 2, "gpu")
    assert idle["slurm_account"] == "123" and not {"gres", "nodes", "slurm_partition"} & set(idle)


@pytest.mark.parametrize(
    ("finetune", "expected"),
    [
        ({}, [True, False, False, False]),
        ({"max_bond": 8}, [False] * 4),
        ({"symmetry": True}, [True] * 4),
    ],
)
def test_a_job_asks_for_a_gpu_only_if_its_own_systems_will_use_one(tmp_path, finetune, expected):
    plan = make_plan(Campaign(outdir=str(tmp_path), batches=2, finetune=finetune))
    save_systems(plan.files.systems, load_systems(["chain:8", "square:6x6"]))
    jobs = [(rule, batch) for rule in ("finetune", "evaluate") for batch in "01"]
    assert [resources.computes_on_a_gpu(plan, *job) for job in jobs] == expected


def test_memory_and_time_grow_with_each_retry_up_to_their_limits():
    size = {"memory_mb": 1000, "minutes": 40}
    cluster = ClusterSettings(train=size, max_memory_mb=3000, max_minutes=60)
    attempts = [asked(cluster, "train", attempt) for attempt in (1, 2, 3, 4)]
    assert [one["mem_mb"] for one in attempts] == [1000, 1500, 2250, 3000]
    assert [one["runtime"] for one in attempts] == [40, 60, 60, 60]


@pytest.mark.parametrize(
    ("state", "answers", "revised"),
    [
        ("NODE_FAIL", {"scontrol": None}, "FAILED"),
        ("PREEMPTED", {"scontrol": None}, "FAILED"),
        ("NODE_FAIL", {"scontrol": ""}, "NODE_FAIL"),
        (None, {}, "UNKNOWN"),
        (None, {"squeue": "PENDING"}, None),
        ("RUNNING", {}, "RUNNING"),
    ],
)
def test_no_job_is_waited_for_that_will_never_end(monkeypatch, tmp_path, state, answers, revised):
    monkeypatch.setattr(slurm, "_ask", lambda command, *_: answers.get(command))
    watch, states = slurm.Watch(tmp_path, print), {"7": state} if state else {}
    assert [watch(["7"], states).get("7") for _ in range(2)] == [state, revised]


def test_the_limits_are_those_of_the_partition():
    listing = "main* 8000 30:00\ngpu 64000 2-01:00:00\ngpu 128000+ 2-01:00:00\nlong 9 infinite\n"
    assert slurm.partition_limits(listing, None) == (8000, 30)
    assert slurm.partition_limits(listing, "gpu") == (128000, 49 * 60)
    assert slurm.partition_limits(listing, "long") == (9, float("inf"))


def test_a_job_told_to_stop_without_its_gpu_names_the_cause(tmp_path):
    settings = {"outdir": str(tmp_path), "cluster": {"unusable_gpu": "stop"}}
    make_plan(Campaign(systems=["chain:4"], **settings)).save()
    done = subprocess.run(
        [sys.executable, "-m", "hzlib.campaign", tmp_path, "train"],
        env=os.environ | {"SLURM_JOB_GPUS": "0", "JAX_PLATFORMS": "cpu"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2
    assert "train was given a GPU" in done.stderr and "JAX_PLATFORMS=cpu hides it" in done.stderr


def fragile(item):
    if item == "refused":
        raise HzlibError("It cannot be done.")
    if item == "killed":
        os.kill(os.getpid(), signal.SIGKILL)
    return 1 / item


def test_an_item_that_raises_or_dies_takes_no_other_with_it():
    items = [2, "refused", "killed", 0, 4]
    assert dict(in_workers(fragile, items, cores=1, prepare=int)) == {
        0: 0.5,
        1: Failure("It cannot be done."),
        2: Failure("Its process was killed, most likely for want of memory."),
        3: Failure("ZeroDivisionError: division by zero"),
        4: 0.25,
    }
