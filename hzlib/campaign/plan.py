"""The settings of a campaign, with the digests under which its work is kept."""

import contextlib
import json
import os
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any

from hzlib.campaign.families import Family, identity, planned, without_flags
from hzlib.campaign.files import Files
from hzlib.config.base import Section
from hzlib.config.campaign import Campaign
from hzlib.config.experiments import EXPERIMENTS
from hzlib.config.systems import SystemEntry
from hzlib.errors import HzlibError
from hzlib.store.code import PACKAGE
from hzlib.store.digests import digest, file_digest, plain
from hzlib.store.manifest import Generator, shard_sizes
from hzlib.store.records import read_record, write_record
from hzlib.systems.entries import matching_files, split_file_entry
from hzlib.systems.hamiltonian import Hamiltonian

VERSION = 1
# Format 1 keyed its training runs on these weights by their name.
_NAMED_WEIGHTS = {"485a507ed06a3fc8": "pretrained"}
_FORMAT_1_STEPS = 400
TRAINING_RULES = ("pool_shard", "pool", "burn_in", "train")


class Plan(Section):
    """A campaign as one run of Snakemake sees it. Jobs read this, and never the config files."""

    campaign: Campaign
    generator: Generator  # the pool's; with `pool.force`, that of the pool already there
    keys: dict[str, str]  # digests of the settings and input files that shape each stage
    trajectory: str  # a digest of all that shapes the training but its length
    code: dict[str, str] = {}  # for each rule of the training, a digest of its code
    experiments: tuple[str, ...] = ()  # those whose section the config has
    nodes: int = 1  # that train together; 1 unless the jobs go to Slurm
    on_slurm: bool = False
    families: dict[str, Family] = {}  # by tag

    @property
    def files(self) -> Files:
        return Files(Path(self.campaign.outdir))

    @property
    def shards(self) -> dict[str, int]:
        return shard_sizes(self.campaign.pool.stored, self.generator.shard_size)

    @property
    def trains(self) -> bool:
        return self.campaign.train.steps > 0

    def parts(self, rule: str) -> list[str]:
        """One name for each job of a rule."""
        campaign, count = self.campaign, self.campaign.batches
        if rule in TRAINING_RULES and not self.trains:
            return []
        if rule == "pool_shard":
            return list(self.shards)
        if rule in ("load_systems", "pool", "train", "report", *EXPERIMENTS):
            return [""]
        if rule == "burn_in":
            needed = campaign.train.estimator == "vmc" and not campaign.train.reuse_mcmc
            count = needed * min(count, len(self.shards) + bool(campaign.pool.include))
        return [str(batch) for batch in range(count)]

    def family_of(self, system: Hamiltonian) -> str | None:
        own = identity(system) if self.families else None
        return next((tag for tag, one in self.families.items() if own in one.points), None)

    def settings(self, *keys: str) -> dict[str, Any]:
        """These keys of the config, such as `train.steps`. A section lists only what is changed."""
        values = {key: reduce(getattr, key.split("."), self.campaign) for key in keys}
        return json.loads(json.dumps(values, default=plain))

    def training_code(self) -> dict[str, str]:
        """The code digests with which this training run began, if it has begun."""
        path = self.files.training_code(self.trajectory)
        return read_record(path, "training code", VERSION) if path.exists() else {}

    def note_training_code(self) -> None:
        if not self.training_code():
            path = self.files.training_code(self.trajectory)
            write_record(path, "training code", VERSION, self.code)

    def save(self) -> None:
        write_record(self.files.plan, "campaign", VERSION, self.model_dump(mode="json"))


def load_plan(outdir: Path) -> Plan:
    return Plan.model_validate(read_record(Files(outdir).plan, "campaign", VERSION))


def make_plan(
    campaign: Campaign,
    folders: Sequence[Path] = (),
    training: bool = True,
    steps_named: bool = True,
) -> Plan:
    """Work out the keys. A relative path that leads nowhere is also tried from `folders`.

    Files count by their name and content, so that touching or moving one reruns nothing.
    Without `training`, the campaign trains only if that very run has begun before.
    Without `steps_named`, a run that has reached the default length of format 1 keeps it.
    """
    files = Files(Path(os.path.normpath(Path(campaign.outdir).expanduser())))
    if str(files.outdir).startswith("-"):  # a job would take its paths for options
        files = Files(files.outdir.absolute())
    for path in files.outdir, *files.outdir.parents:
        if path.is_file():
            raise HzlibError(f"`outdir`: {path} is a file. Name a folder, new or existing.")
    pool, train = campaign.pool, campaign.train
    entries, marked = without_flags(campaign.systems)
    systems, sources = _located("systems", entries, folders)
    # Without training, the pool's files need not exist.
    include, included = _located("pool.include", pool.include if train.steps else (), folders)
    init, weights = _starting_weights(train.init, files, folders)
    reuse = train.reuse_mcmc
    if reuse and train.steps:
        reuse = str(_found("train.reuse_mcmc", reuse, folders))
    generator = Generator.of(pool, campaign.seed)
    if pool.force:
        from hzlib.store.pool import generator_in

        generator = generator_in(files.pool) or generator

    options = campaign.read_options()
    reading = pool.model_dump(
        include={"on_the_fly", "include_share", "augment"}, exclude_defaults=True
    )
    whole_pool = digest(generator, pool.stored, reading, included, options if included else None)
    start = digest(campaign.seed, campaign.model, weights)
    burn_in = digest(
        start, train.bond_dimension, campaign.router, campaign.sampler, campaign.burn_in
    )
    course = train.model_dump(
        exclude={"init", "steps", "checkpoint_every", "devices", "family"}, exclude_defaults=True
    )
    trajectory = digest(whole_pool, burn_in, course)
    run = files.training_state(trajectory)
    if not (training or run.exists()):
        train = train.model_copy(update={"steps": 0})
    elif train.steps and not steps_named and (run / f"step-{_FORMAT_1_STEPS:09d}").exists():
        train = train.model_copy(update={"steps": max(train.steps, _FORMAT_1_STEPS)})
    keys = {
        "load_systems": digest(sources, options),
        "pool_shard": digest(generator),
        "pool": whole_pool,
        "burn_in": burn_in,
        "train": digest(trajectory, train.steps),
        "weights": weights,
    }
    located = {
        "outdir": str(files.outdir),
        "systems": systems,
        "pool": pool.model_copy(update={"include": include}),
        "train": train.model_copy(update={"init": init, "reuse_mcmc": reuse}),
    }
    asked = tuple(name for name in EXPERIMENTS if name in campaign.model_fields_set)
    if campaign.thermal.data:
        data = _found("thermal.data", campaign.thermal.data, folders)
        located["thermal"] = campaign.thermal.model_copy(update={"data": str(data)})
        keys["thermal"] = file_digest(data)
    campaign = campaign.model_copy(update=located)
    families = planned(campaign, marked)
    return Plan(
        campaign=campaign,
        generator=generator,
        keys=keys,
        trajectory=trajectory,
        experiments=asked,
        families=families,
    )


def _located(
    key: str, entries: Sequence[SystemEntry], folders: Sequence[Path]
) -> tuple[tuple[SystemEntry, ...], list[Any]]:
    """The entries with paths that lead to their files, and what identifies each entry."""
    located: list[SystemEntry] = []
    identities: list[Any] = []
    for number, entry in enumerate(entries, 1):
        try:
            pattern, options = split_file_entry(entry)
            if pattern is None:
                located.append(entry)
                identities.append(entry)
                continue
            pattern, paths = _locate(pattern, folders)
            located.append({"file": pattern, **options} if options else pattern)
            identities.append([options, [(path.name, file_digest(path)) for path in paths]])
        except (HzlibError, OSError) as error:
            raise HzlibError(f"`{key}`, entry {number}: {error}") from None
    return tuple(located), identities


def _locate(pattern: str, folders: Sequence[Path]) -> tuple[str, list[Path]]:
    try:
        return pattern, matching_files(pattern)
    except HzlibError:
        for folder in folders if pattern.strip() else ():
            with contextlib.suppress(HzlibError):
                return str(folder / pattern), matching_files(str(folder / pattern))
        raise


def _starting_weights(init: str, files: Files, folders: Sequence[Path]) -> tuple[str, str]:
    """`train.init` with a path that leads to its file, and what identifies the weights."""
    if init == "random":
        return init, init
    if init == "pretrained":
        content = file_digest(PACKAGE / "model" / "pretrained.eqx")
        return init, _NAMED_WEIGHTS.get(content, content)
    path = _found("train.init", init, folders)
    if (files.outdir / "train" / "model.eqx").resolve().is_relative_to(path.resolve()):
        raise HzlibError(
            f"`train.init`: {init} is this campaign's own output, which training would replace. "
            "Raise `train.steps` to train it further, or choose another `outdir`."
        )
    members = sorted(filter(Path.is_file, path.rglob("*"))) if path.is_dir() else [path]
    return str(path), digest(list(map(file_digest, members)))


def _found(key: str, written: str, folders: Sequence[Path]) -> Path:
    for folder in Path(), *folders:
        if (path := folder / Path(written).expanduser()).exists():
            return path
    raise HzlibError(f"`{key}`: {written} does not exist. Paths start from {Path.cwd()}.")
