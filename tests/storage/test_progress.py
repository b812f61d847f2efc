import os
import pty
import sys
import termios
from types import SimpleNamespace

import pytest

from bm25_hybrid import Index

from .. import internals
from .helpers import corpus


def work():
    index = Index()
    index.upsert(corpus(5))
    index.reindex()
    return index


def on_terminal(monkeypatch):
    screen, device = pty.openpty()
    termios.tcsetwinsize(device, (24, 100))
    with open(device, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        work()
        print("END", end="", file=terminal, flush=True)
        shown = b""
        while not shown.endswith(b"END"):
            shown += os.read(screen, 4096)
    os.close(screen)
    return shown.decode().removesuffix("END")


@pytest.fixture
def _slow(monkeypatch):
    internals.set_limits(monkeypatch, quiet_seconds=-1)


@pytest.mark.usefixtures("_slow")
def test_long_work_shows_a_bar_on_a_terminal(monkeypatch):
    shown = on_terminal(monkeypatch)
    assert all(part in shown for part in ("Indexing", "Re-indexing", "5/5"))


def test_short_work_shows_none(monkeypatch):
    internals.set_limits(monkeypatch, quiet_seconds=3600)
    assert on_terminal(monkeypatch) == ""


@pytest.mark.usefixtures("_slow")
def test_silence_in_a_pipe_and_a_bar_in_a_notebook(capfd, monkeypatch):
    work()
    assert capfd.readouterr() == ("", "")
    import tqdm.auto  # noqa: F401  Before the stand-in, which it would inspect.

    monkeypatch.setitem(
        sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: SimpleNamespace(kernel=1))
    )
    work()
    assert "Indexing" in capfd.readouterr().err


@pytest.mark.usefixtures("_slow")
@pytest.mark.parametrize("stderr", [None, object()], ids=["none", "a logger"])
def test_work_goes_on_without_a_real_stderr(monkeypatch, stderr):
    monkeypatch.setattr(sys, "stderr", stderr)
    assert len(work()) == 5
