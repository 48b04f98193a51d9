"""What each rule depends on: its own part of the settings, its input files and its code."""

import contextlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from hzlib.campaign.files import Files
from hzlib.config.base import Section
from hzlib.config.campaign import Campaign
from hzlib.config.systems import SystemEntry
from hzlib.errors import HzlibError
from hzlib.store.digests import PACKAGE, code_digest, digest, file_digest
from hzlib.store.manifest import Generator, shard_sizes
from hzlib.store.records import read_record, write_record
from hzlib.systems.entries import matching_files, split_file_entry

VERSION = 1
NAMED_MODELS = ("random", "pretrained")
# The modules that do each rule's work.
CODE = {
    "load_systems": ("hzlib.systems.load", "hzlib.store.systems"),
    "pool_shard": ("hzlib.store.pool",),
    "pool": ("hzlib.store.pool", "hzlib.systems.load"),
    "burn_in": ("hzlib.campaign.burn_in",),
    "train": ("hzlib.campaign.train",),
    "initial_model": ("hzlib.campaign.train",),
    "finetune": ("hzlib.solver.finetune", "hzlib.solver.following"),
    "evaluate": ("hzlib.solver.evaluate", "hzlib.solver.following"),
    "report": ("hzlib.report.write",),
}
TRAINING_RULES = ("pool_shard", "pool", "burn_in", "train")


class Plan(Section):
    """A campaign as one run of Snakemake sees it. Jobs read this, and never the config files."""

    campaign: Campaign
    generator: Generator  # the pool's; with `pool.force`, that of the pool already there
    keys: dict[str, str]  # for each rule, a digest of the settings and input files that it uses
    trajectory: str  # a digest of all that shapes the training but its length
    code: dict[str, str] = {}  # for each rule, a digest of the code that it runs
    nodes: int = 1  # that train together; 1 unless the jobs go to Slurm

    @property
    def files(self) -> Files:
        return Files(Path(self.campaign.outdir))

    @property
    def shards(self) -> dict[str, int]:
        return shard_sizes(self.campaign.pool.stored, self.generator.shard_size)

    @property
    def burns_in(self) -> bool:
        """Whether the training starts from walkers that this campaign prepares."""
        return self.campaign.train.estimator == "vmc" and not self.campaign.train.reuse_mcmc

    def parts(self, rule: str) -> list[str]:
        """One name for each job of a rule."""
        if rule == "pool_shard":
            return list(self.shards)
        if rule not in ("burn_in", "finetune", "evaluate"):
            return [""]
        count = self.campaign.batches
        if rule == "burn_in":
            count = min(count, len(self.shards) + bool(self.campaign.pool.include))
        return [str(batch) for batch in range(count)]

    def key(self, rule: str, part: str) -> str:
        """A digest of the settings that decide what one job writes."""
        jobs = self.shards.get(part) if rule == "pool_shard" else len(self.parts(rule))
        return digest(self.keys[rule], jobs)

    def stamp(self, rule: str, part: str = "") -> Path:
        """Exists only while the job's outputs are those of the present settings.

        Snakemake's own record of that is in the working directory, which may be another next time.
        """
        return self.files.job(rule, part) / f"{self.key(rule, part)}.done"

    def save(self) -> None:
        write_record(self.files.plan, "campaign", VERSION, self.model_dump(mode="json"))


def load_plan(outdir: Path) -> Plan:
    return Plan.model_validate(read_record(Files(outdir).plan, "campaign", VERSION))


def make_plan(campaign: Campaign, folders: Sequence[Path] = ()) -> Plan:
    """Work out the keys. A relative path that leads nowhere is also tried from `folders`.

    Files count by their name and content, so that touching or moving one reruns nothing.
    """
    files = Files(Path(os.path.normpath(Path(campaign.outdir).expanduser())))
    for path in files.outdir, *files.outdir.parents:
        if path.is_file():
            raise HzlibError(f"`outdir`: {path} is a file. Name a folder, new or existing.")
    pool, train = campaign.pool, campaign.train
    systems, sources = _located("systems", campaign.systems, folders)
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
        exclude={"init", "steps", "checkpoint_every", "devices"}, exclude_defaults=True
    )
    trajectory = digest(whole_pool, burn_in, course)
    keys = {
        "load_systems": digest(sources, options),
        "pool_shard": digest(generator),
        "pool": whole_pool,
        "burn_in": burn_in,
        "train": digest(trajectory, train.steps),
        "initial_model": start,
        "finetune": digest(campaign.seed, campaign.finetune),
        "evaluate": digest(campaign.seed, campaign.evaluate),
        "report": digest(),
    }
    located = {
        "outdir": str(files.outdir),
        "systems": systems,
        "pool": pool.model_copy(update={"include": include}),
        "train": train.model_copy(update={"init": init, "reuse_mcmc": reuse}),
    }
    campaign = campaign.model_copy(update=located)
    return Plan(campaign=campaign, generator=generator, keys=keys, trajectory=trajectory)


def present_code() -> dict[str, str]:
    """For each rule, a digest of the code that it would run now."""
    # These hand settings and processes to a stage, and import every stage's.
    glue = ("hzlib.config.campaign", "hzlib.devices", "hzlib.workers")
    code = {
        rule: digest([code_digest(module, without=glue) for module in modules])
        for rule, modules in CODE.items()
    }
    assets = sorted(path for path in (PACKAGE / "report").rglob("*.*") if ".py" not in path.suffix)
    return code | {"report": digest(code["report"], list(map(file_digest, assets)))}


def code_of_training_run(plan: Plan) -> dict[str, str]:
    """The code digests with which this training run began, if it has begun."""
    path = plan.files.training_code(plan.trajectory)
    return read_record(path, "training code", VERSION) if path.exists() else {}


def note_code_of_training_run(plan: Plan) -> None:
    if not code_of_training_run(plan):
        code = {rule: plan.code[rule] for rule in TRAINING_RULES}
        write_record(plan.files.training_code(plan.trajectory), "training code", VERSION, code)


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
    if init in NAMED_MODELS:
        return init, init
    path = _found("train.init", init, folders)
    if files.model.resolve().is_relative_to(path.resolve()):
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
