import networkx as nx
import numpy as np
import pytest

from hzlib.errors import HzlibError
from hzlib.systems.families import FAMILIES, PANEL_FAMILIES, draw_system
from hzlib.systems.load import load_systems
from tests.dense import SHARED, needs_shared


def kind(system):
    """Which entries of J and h occur."""
    return (*system.exchange.any(axis=0).ravel(), *system.field.any(axis=0))


@needs_shared
def test_each_category_of_the_panel_has_a_family_with_its_kinds_of_term():
    panel = load_systems([SHARED / "systems" / "panel.jsonl"])
    assert {system.category for system in panel} == set(PANEL_FAMILIES)
    rng = np.random.default_rng(0)
    drawn = {name: {kind(draw_system(name, 12, rng)) for _ in range(12)} for name in PANEL_FAMILIES}
    assert [system.tag for system in panel if kind(system) not in drawn[system.category]] == []


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_has_every_size_and_its_seed_decides(family):
    for n_sites in [*range(2, 20), 64]:
        first, again = (draw_system(family, n_sites, np.random.default_rng(n_sites)) for _ in "12")
        assert first.n_sites == n_sites
        assert first.exchange.any()
        assert first.fingerprint == again.fingerprint
    others = {draw_system(family, 18, np.random.default_rng(seed)).fingerprint for seed in range(6)}
    assert len(others) > 1


def test_graph_families_are_cubic():
    system = draw_system("maxcut", 20, np.random.default_rng(0))
    assert {degree for _, degree in nx.Graph(system.pairs.tolist()).degree} == {3}


def test_a_misspelt_family_gets_the_nearest_name():
    with pytest.raises(HzlibError, match="Did you mean 'ladder'"):
        draw_system("lader", 8, np.random.default_rng(0))
