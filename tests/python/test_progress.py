"""When the progress bar shows itself."""

import io
import sys

import pytest

from ahuber_cpp import _progress


class Terminal(io.StringIO):
    def isatty(self):
        return True


def shown(monkeypatch, stream, progress, delay):
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(_progress, "_DELAY", delay)
    with _progress.progress_bar(3, "folds", progress) as bar:
        for _ in range(3):
            bar.update(1)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("stream", "progress", "delay", "visible"),
    [
        (Terminal, None, 0, True),
        (Terminal, None, 1e9, False),
        (Terminal, False, 0, False),
        (io.StringIO, None, 0, False),
        (io.StringIO, True, 1e9, True),
    ],
)
def test_the_bar_appears_for_long_jobs_in_terminals_or_on_request(
    monkeypatch, stream, progress, delay, visible
):
    text = shown(monkeypatch, stream(), progress, delay)
    assert ("folds" in text) if visible else text == ""


class WriteOnly:
    text = ""

    def write(self, text):
        self.text += text

    def getvalue(self):
        return self.text


@pytest.mark.parametrize("progress", [None, True])
def test_a_stderr_that_only_writes_is_no_terminal(monkeypatch, progress):
    assert ("folds" in shown(monkeypatch, WriteOnly(), progress, 0)) == bool(progress)


def test_tqdm_is_needed_only_when_a_bar_is_asked_for(monkeypatch):
    monkeypatch.setitem(sys.modules, "tqdm", None)
    monkeypatch.setitem(sys.modules, "tqdm.auto", None)
    assert shown(monkeypatch, Terminal(), None, 0) == ""
    with pytest.raises(ImportError, match="pip install tqdm"):
        shown(monkeypatch, Terminal(), True, 0)
