import json

import pytest

from hzlib.cli.app import main


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """The rows that a command prints with --json."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hzlib.progress.start_logging", lambda _: None)

    def rows(command):
        with pytest.raises(SystemExit) as ending:
            main([*command.split(), "--json"])
        output = capsys.readouterr()
        assert ending.value.code == 0, output.err
        return [json.loads(line) for line in output.out.splitlines()]

    return rows
