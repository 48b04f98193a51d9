import pytest

from hzlib.config.systems import ReadOptions
from hzlib.errors import HzlibError
from hzlib.systems.load import load_systems


@pytest.fixture
def read_all(tmp_path):
    """The systems in a file whose name says nothing about its format."""

    def read_all(content, **options):
        path = tmp_path / "input.dat"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_systems([path], ReadOptions(**options))

    return read_all


@pytest.fixture
def read(read_all):
    def read(content, **options):
        (system,) = read_all(content, **options)
        return system

    return read


@pytest.fixture
def refusal(read_all):
    """The message with which a file is refused, after the file's name, which it must give."""

    def refusal(content, **options):
        with pytest.raises(HzlibError, match="input.dat") as error:
            read_all(content, **options)
        return str(error.value).partition("input.dat")[2]

    return refusal
