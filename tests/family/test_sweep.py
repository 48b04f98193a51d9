"""Which systems make a family, which its model takes, and what is refused before any job."""

import dataclasses

import numpy as np
import pytest

from hzlib.campaign.plan import make_plan
from hzlib.config.campaign import Campaign
from hzlib.config.training import FamilySettings
from hzlib.errors import HzlibError
from hzlib.family.budget import Machine, budget_for
from hzlib.family.layout import Branch
from hzlib.family.probes import Probe
from hzlib.family.starts import _branches, start_of
from hzlib.family.sweep import Sweep
from hzlib.systems.load import load_systems
from hzlib.vmc.group import symmetries_of
from hzlib.vmc.trials import Trial
from tests.family.cases import RING, family

ENTRY = {"tag": "a/b", "lattice": "chain", "size": 12, "periodic": True, "train": True}


def plan_of(*entries, **settings):
    return make_plan(Campaign(systems=entries, **settings))


def test_the_corners_give_every_point_of_two_couplings_that_multiply():
    sweep = Sweep.of(*family("chain:6,periodic,xxz,J=1,2,delta=0.5,1.5"))
    (system,) = load_systems(["chain:6,periodic,xxz,J=1.25,delta=1.4"])
    place = sweep.place_of(system)
    assert place == pytest.approx([-0.5, 0.8])
    assert sweep.at(place).exchange == pytest.approx(system.exchange)


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("chain:8,periodic,J2=0.41", "J2=0.41 lies outside"),
        ("chain:10,periodic,J2=0.2", "another lattice"),
        ("chain:8,J2=0.2", "another lattice"),
        ("square:4x2,periodic,J2=0.2", "another lattice"),
        ("chain:8,periodic,J2=0.2,h=0.001", "other couplings"),
        ("chain:8,periodic,J2=0.2,sz=1", "sector"),
    ],
)
def test_a_system_outside_the_family_is_refused(spec, words):
    with pytest.raises(HzlibError, match=words):
        Sweep.of(*family(RING)).place_of(*load_systems([spec]))


def test_the_basis_interpolates_polynomials_and_their_slopes():
    branch, place = Branch(None, ((-1, 0.5), (0, 1)), (4, 3)), np.array([0.3, 0.9])
    x, y = branch.anchors.T
    assert branch.basis(place) @ (x**3 * y**2) == pytest.approx(0.3**3 * 0.9**2)
    assert branch.basis(place, 0) @ (x**3 * y**2) == pytest.approx(3 * 0.3**2 * 0.9**2)
    assert branch.basis(place, 1) @ (x**3 * y**2) == pytest.approx(2 * 0.3**3 * 0.9)


def test_branches_of_another_sector_or_kind_overlap_their_neighbours():
    sectors = symmetries_of(*load_systems(["chain:8,periodic"])).sectors(4)
    kinds = {-1.0: "aa", -0.5: "aa", 0.0: "ab", 0.5: "bb", 1.0: "bb"}
    probes = [
        Probe((place,), Trial(sectors["ab".index(sector)], kind, 0, 0), True)
        for place, (sector, kind) in kinds.items()
    ]
    found = _branches(probes, lambda a, b: a.trial.tensors == b.trial.tensors)
    described = [(branch.sector.number, *branch.ranges) for branch, _ in found]
    assert described == [(0, (-1, 0)), (0, (-0.5, 0.5)), (1, (0, 1))]


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        ("square:6x6,periodic,J_disorder=0.3,J2=0.3,0.5", "no permutation"),
        ("chain:40,J2=0.1,0.3", "too few"),
        ("square:4x4,periodic,J2=0.3,0.5", "sweeps converge"),
        ("square:6x6,periodic,hz=1,hx=0.2,0.5", "axis"),
        ("square:6x6,periodic,tfi,h=0,J=1,2", "classical"),
    ],
)
def test_a_family_that_gains_nothing_says_why(spec, words):
    assert (
        words in start_of(*family(spec), FamilySettings(seconds=6000), Machine(2, False), 0).reason
    )


def test_a_coupling_that_is_not_linear_is_noticed():
    tag, points = family("square:6x6,periodic,J2=0.1,0.2,0.4")
    points[1] = dataclasses.replace(points[1], exchange=points[1].exchange * 1.1)
    assert "not linear" in start_of(tag, points, FamilySettings(), Machine(2, False), 0).reason


def test_the_steps_fill_the_same_share_of_any_budget():
    symmetries = symmetries_of(*load_systems(["square:6x6,periodic,J2=0.5"]))
    for seconds, machine in (600, Machine(2, False)), (3600, Machine(8, True)):
        budget = budget_for(symmetries, FamilySettings(seconds=seconds), machine)
        assert 0.45 * seconds < budget.steps(6) * budget.step_seconds(6) < 0.7 * seconds


def test_each_size_is_a_family_whose_start_depends_on_its_range_alone():
    first = plan_of(ENTRY | {"size": [12, 16], "J2": [0.1, 0.4]})
    assert list(first.families) == ["a_b_size=12", "a_b_size=16"]
    more = {"train": {"family": {"steps": 50, "refine": [{"J2": 0.2, "size": 16}]}}}
    second = plan_of(ENTRY | {"size": [12, 16], "J2": [0.1, 0.2, 0.4]}, **more)
    wider = plan_of(ENTRY | {"size": [12, 16], "J2": [0.1, 0.5]})
    for tag, own in first.families.items():
        assert own.key == second.families[tag].key != wider.families[tag].key
    assert [len(own.refined) for own in second.families.values()] == [0, 1]
    assert first.trajectory == second.trajectory


@pytest.mark.parametrize(
    ("changes", "settings", "words"),
    [
        ({"J2": 0.1}, {}, "sweeps no coupling"),
        ({"h": [0, 1], "J": [1, 2]}, {}, "takes one or two"),
        ({"train": {"steps": 5}}, {}, "Write true or false"),
        ({}, {"finetune": {"states": 2}}, "cannot serve `states`"),
        ({}, {"train": {"family": {"refine": [{"J2": 0.3}]}}}, "no point of a family"),
    ],
)
def test_bad_settings_are_refused_when_the_campaign_is_planned(changes, settings, words):
    with pytest.raises(HzlibError, match=words):
        plan_of(ENTRY | {"J2": [0.1, 0.4]} | changes, **settings)


def test_two_families_cannot_share_a_folder():
    with pytest.raises(HzlibError, match="two families are named a_b"):
        plan_of(ENTRY | {"J2": [0.1, 0.4]}, ENTRY | {"tag": "a b", "h": [0.1, 0.4]})
