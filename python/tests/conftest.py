import os
import subprocess
import sys

import pytest

import tdl
from tdl._executable import executable


@pytest.fixture(scope="session", autouse=True)
def cache(tmp_path_factory):
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working directory."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def command():
    return lambda *words: subprocess.run([executable(), *words], check=True)


@pytest.fixture
def python():
    """Runs another Python that finds this package."""
    environment = {"PYTHONPATH": os.path.dirname(tdl.__path__[0])}
    return lambda *words: subprocess.run(
        [sys.executable, "-B", *words], env=os.environ | environment, capture_output=True, text=True
    )
