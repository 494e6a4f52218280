import json
from pathlib import Path

import pytest

from wdbc_gd.bench.measure.contest import Field
from wdbc_gd.cli import main


class QuickPeers(Field):
    """The other peers are slow to import, or optional. `pytest benchmarks` checks them."""

    def has_peer(self, module):
        return module in ("sklearn", "pandas", "pyfixest", "statsmodels")


@pytest.fixture
def field():
    return QuickPeers(["numpy"], True, 1)


@pytest.fixture(autouse=True)
def cache(monkeypatch, tmp_path_factory):
    """Of prepared data and optima."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setattr("wdbc_gd.bench.cases.real_data.user_cache_dir", lambda: folder)
    return folder / "wdbc-gd" / "real"


@pytest.fixture
def sample_path():
    """Invented figures in format 1, which every later release must read."""
    return Path(__file__).with_name("results_v1.json")


@pytest.fixture
def sample(sample_path):
    return json.loads(sample_path.read_text())


@pytest.fixture
def write(tmp_path):
    def write(name, document):
        (tmp_path / name).write_text(json.dumps(document))
        return tmp_path / name

    return write


@pytest.fixture
def command(capsys):
    """Run wdbc-gd, for its status, stdout and stderr."""

    def command(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(each) for each in arguments])
        return stop.value.code, *capsys.readouterr()

    return command
