import pytest

from hzlib.cli.app import main
from hzlib.config.systems import ReadOptions
from hzlib.errors import HzlibError
from hzlib.systems.load import load_systems
from tests.systems.examples import FILES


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


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """The exit status, output and errors of a command in a folder that holds the examples."""
    monkeypatch.chdir(tmp_path)
    for name, text in FILES.items():
        (tmp_path / name).write_text(text)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(arguments)
        return stop.value.code, *capsys.readouterr()

    return run
