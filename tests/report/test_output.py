import io
import signal
from pathlib import Path

import pandas as pd
import pytest

from mcalloc.errors import InputError
from mcalloc.report.cells import as_csv
from mcalloc.report.output import MANIFEST, Destination


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != MANIFEST}


@pytest.fixture
def earlier(tmp_path):
    Destination(tmp_path).publish({"a.csv": b"old a", "b.csv": b"old b"})
    (tmp_path / "mine.txt").write_bytes(b"mine")
    return contents(tmp_path)


def test_a_run_replaces_the_last_and_nothing_else(tmp_path, earlier):
    Destination(tmp_path).publish({"a.csv": b"new a"})
    assert contents(tmp_path) == {"a.csv": b"new a", "mine.txt": b"mine"}


@pytest.mark.parametrize("name", ["mine.txt", "a.csv"])
def test_a_file_that_the_user_wrote_or_changed_is_kept(tmp_path, earlier, name):
    (tmp_path / name).write_bytes(b"edited")
    with pytest.raises(InputError, match="will not be replaced"):
        Destination(tmp_path).publish({name: b"new"})
    assert contents(tmp_path) == earlier | {name: b"edited"}


@pytest.mark.parametrize("failing_move", range(6))
def test_a_failed_move_leaves_earlier_results_whole(tmp_path, earlier, monkeypatch, failing_move):
    replace, moves = Path.replace, iter(range(100))

    def flaky(source, target):
        if next(moves) == failing_move:
            raise OSError("the disk is full")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", flaky)
    with pytest.raises(InputError, match="the disk is full"):
        Destination(tmp_path).publish({"a.csv": b"new a", "c.csv": b"new c"})
    assert contents(tmp_path) == earlier


def test_ctrl_c_waits_for_the_last_move(tmp_path, earlier, monkeypatch):
    replace = Path.replace
    monkeypatch.setattr(Path, "replace", lambda *paths: (signal.raise_signal(signal.SIGINT), replace(*paths)))
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        Destination(tmp_path).publish({"c.csv": b"new c"})
    signal.signal(signal.SIGINT, handler)
    assert contents(tmp_path) == {"c.csv": b"new c", "mine.txt": b"mine"}


def test_an_earlier_result_that_is_now_the_input_is_refused(tmp_path, earlier):
    with pytest.raises(InputError, match="would replace the input"):
        Destination(tmp_path, [tmp_path / "b.csv"])


def test_an_unwritable_folder_is_refused_at_once(tmp_path, earlier):
    with pytest.raises(InputError, match="cannot be written"):
        Destination(tmp_path / "mine.txt" / "results")


def test_formulas_stay_text_and_negative_numbers_stay_numbers():
    frame = pd.DataFrame({"=head": ["=SUM(A1)", "-x", "@y", "plain"], "value": [-1.5, -2.0, 0.123456789012, 0.0]})
    back = pd.read_csv(io.BytesIO(as_csv(frame)))
    assert back["'=head"].tolist() == ["'=SUM(A1)", "'-x", "'@y", "plain"]
    assert back["value"].equals(frame["value"])
