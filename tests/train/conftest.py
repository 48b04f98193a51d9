"""A pool and an uninterrupted run, for the tests of training to compare with."""

import pytest

from tests.train.trainer import make_pool, train_in


@pytest.fixture(scope="session")
def pool(tmp_path_factory):
    return make_pool(tmp_path_factory.mktemp("pool"))


@pytest.fixture(scope="session")
def uninterrupted(tmp_path_factory, pool):
    return train_in(tmp_path_factory.mktemp("uninterrupted"), pool)
