import json
import re

import pytest
import yaml

from hzlib.campaign import upkeep
from hzlib.campaign.batches import read_batch
from hzlib.campaign.plan import load_plan, make_plan
from hzlib.config.campaign import Campaign
from hzlib.config.reading import all_keys, read_campaign
from hzlib.config.training import SamplerSettings, TrainSettings
from hzlib.errors import HzlibError
from hzlib.systems.load import load_systems
from tests.campaign.site import CHAIN, ROOT

DEFAULTS = ROOT / "config" / "config.yaml"


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "mine.yaml").write_text(text)
        return read_campaign(DEFAULTS, yaml.safe_load(text), [tmp_path / "mine.yaml"])

    return read


def test_a_config_replaces_only_the_keys_that_it_names(read):
    default = read_campaign(DEFAULTS).model_dump()
    default["cluster"]["train"]["cpus"], default["train"]["steps"] = 7, 1000
    assert read("cluster: {train: {cpus: 7}}\ntrain.steps: 1e3\npool:\n").model_dump() == default


def test_one_entry_needs_no_list_and_a_list_can_be_emptied(read):
    campaign = read("systems: a.json\npool:\n  include:\n  families: ladder\n")
    assert campaign.systems == ("a.json",)
    assert (campaign.pool.include, campaign.pool.families) == ((), ("ladder",))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("seed: 1\nsytems: []", r"line 2: `sytems` is not a setting. Did you mean 'systems'\?"),
        ("max_bond: 3", r"line 1: `max_bond` .* Did you mean `finetune.max_bond` or "),
        ("train:\n  optimizer:\n    name: moun", r"line 3: `train.optimizer.name` .*'muon'"),
        ("train:\n  optimizer: adam", "line 2: `train.optimizer` is a section"),
        ("train:\n  steps: -1", "line 2: `train.steps` cannot be -1"),
        ("train:\n  steps: yes", "line 2: `train.steps` cannot be True"),
        ("finetune:\n  seconds: .nan", "line 2: `finetune.seconds` cannot be nan"),
        ("pool: {families: [laddre]}", "line 1: `pool.families`: .* Did you mean 'ladder'"),
        ("pool: {size: 1}\nseed: 1\npool: {force: true}", "line 3: `pool` is already set"),
        ("cluster: {partition: 'a; b'}", "line 1: `cluster.partition` cannot be 'a; b'"),
        ("outdir: '{x}'", "line 1: `outdir`: Snakemake cannot name a folder with braces"),
        ("pool: {size: 0, include: []}", "nothing to train on"),
    ],
)
def test_a_bad_setting_is_named_with_its_line(read, text, message):
    with pytest.raises(HzlibError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("content", "place"),
    [
        (CHAIN | {"exchange": [[0, 1, 1], [2, 2, 1]]}, r"exchange\[1]"),
        (CHAIN | {"exchange": [[0, 1, 1], [1, 0, 2]]}, r"exchange\[1]"),
        (CHAIN | {"exchange": [[0, 1, 1], [1, 3, 1]]}, r"exchange\[1]"),
        (CHAIN | {"exchange": [[0, 1, 1], [1, 2, float("nan")]]}, r"exchange\[1]"),
        (CHAIN | {"exchange": [[0, 1, 1], [1, 2, [1, 2]]]}, r"exchange\[1]"),
        (CHAIN | {"fields": 1}, "fields"),
        (None, "empty"),
    ],
    ids=["self-bond", "repeated bond", "out of range", "NaN", "shape", "misspelt key", "empty"],
)
def test_the_check_before_the_first_job_names_the_file_and_the_place(tmp_path, content, place):
    (tmp_path / "bad.json").write_text(json.dumps(content) if content else "")
    plan = make_plan(Campaign(systems=["bad.json"], outdir=str(tmp_path)), [tmp_path])
    with pytest.raises(HzlibError, match=f"bad.json.*{place}"):
        upkeep.check_input(plan, {"load_systems"})


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"systems": ["chain:4", "absent.json"]}, "`systems`, entry 2: absent.json: no such file"),
        ({"train": {"init": "absent.eqx"}}, "`train.init`: absent.eqx does not exist"),
        ({"train": {"reuse_mcmc": "absent"}}, "`train.reuse_mcmc`: absent does not exist"),
    ],
)
def test_a_missing_file_is_named_even_in_a_dry_run(settings, message):
    with pytest.raises(HzlibError, match=message):
        make_plan(Campaign(**{"systems": ["chain:4"]} | settings))


def test_only_what_shapes_the_training_starts_it_anew():
    def trajectory(**train):
        return make_plan(Campaign(systems=["chain:4"], train=train)).trajectory

    assert trajectory(steps=9, checkpoint_every=3, devices=8) == trajectory()
    assert trajectory(optimizer={"learning_rate": 0.5}) != trajectory() != trajectory(batch=3)


def test_a_setting_added_by_a_later_version_does_not_start_the_training_anew():
    class LaterTraining(TrainSettings):
        novelty: int = 3

    class LaterSampler(SamplerSettings):
        novelty: int = 3

    now = Campaign(train={"batch": 2})
    later = now.model_copy(update={"train": LaterTraining(batch=2), "sampler": LaterSampler()})
    assert make_plan(later).keys == make_plan(now).keys


def test_the_bookkeeping_of_format_1_still_opens():
    folder = ROOT / "tests" / "samples" / "campaign-1"
    plan = load_plan(folder)
    assert plan.campaign.train.steps == 6 and len(plan.shards) == 3
    assert [entry["tag"] for entry in read_batch(folder / "batch-0.json")] == ["ring", "chain"]


@pytest.mark.parametrize(
    ("name", "count"),
    [
        ("config", 13),
        ("sweep", 16),
        ("cluster", 41),
        pytest.param("large-pool", 5000, marks=pytest.mark.slow),
    ],
)
def test_the_systems_of_each_shipped_campaign_load(name, count):
    settings = yaml.safe_load((ROOT / "config" / f"{name}.yaml").read_bytes())
    plan = make_plan(read_campaign(DEFAULTS, settings), [ROOT])
    assert len(load_systems(plan.campaign.systems)) == count


def test_the_manual_names_every_setting():
    manual = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    named = set(re.findall(r"`(?:--)?([\w.]+)", manual))
    keys = set(all_keys())
    leaves = keys - {key[:-1] for key in keys}
    assert not [key for key in leaves if not {".".join(key), key[-1]} & named]
