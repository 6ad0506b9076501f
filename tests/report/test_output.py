import io
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pandas as pd
import pytest

from mcalloc.errors import InputError
from mcalloc.io import staging
from mcalloc.io.staging import LOCK
from mcalloc.report.cells import as_csv
from mcalloc.report.output import MANIFEST, Destination


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name not in (MANIFEST, LOCK)}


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


@pytest.mark.parametrize("last_move", range(6))
def test_the_next_run_cleans_up_after_a_killed_one(tmp_path, earlier, last_move):
    program = f"""
import os, pathlib, sys
from mcalloc.report.output import Destination
replace, moves = pathlib.Path.replace, iter(range(100))
pathlib.Path.replace = lambda *paths: os._exit(9) if next(moves) == {last_move} else replace(*paths)
Destination(sys.argv[1]).publish({{"a.csv": b"killed a", "c.csv": b"killed c"}})
"""
    assert subprocess.run([sys.executable, "-c", program, tmp_path]).returncode == 9
    Destination(tmp_path).publish({"a.csv": b"new a"})
    assert contents(tmp_path) == {"a.csv": b"new a", "mine.txt": b"mine"}


def test_writers_take_turns(tmp_path):
    def publish(run):
        Destination(tmp_path).publish({f"{name}.csv": bytes([run]) for name in range(30)})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(publish, range(8)))
    assert len(contents(tmp_path)) == 30
    assert len(set(contents(tmp_path).values())) == 1


def test_a_writer_that_does_not_finish_is_named(tmp_path, earlier, monkeypatch):
    monkeypatch.setattr(staging, "_SECONDS_TO_WAIT", 0)
    with staging.sole_writer(tmp_path), ThreadPoolExecutor(1) as pool:
        second = pool.submit(Destination(tmp_path).publish, {"a.csv": b"new a"})
        with pytest.raises(InputError, match="another mcalloc is writing"):
            second.result()
    assert contents(tmp_path) == earlier


def test_a_folder_written_by_version_0_1_is_accepted(tmp_path):
    (tmp_path / "old.csv").write_bytes(b"abc")
    (tmp_path / ".mcalloc.json").write_text(
        '{\n "old.csv": "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad"\n}'
    )
    Destination(tmp_path).publish({"new.csv": b"new"})
    assert contents(tmp_path) == {"new.csv": b"new"}


def test_a_folder_that_denies_writing_is_tried_once(tmp_path, monkeypatch):
    attempts = []

    def deny(path, *args, **settings):
        attempts.append(path)
        raise PermissionError(13, "Access is denied")

    monkeypatch.setattr("os.mkdir", deny)
    with pytest.raises(InputError, match="Access is denied"):
        Destination(tmp_path)
    assert len(attempts) == 1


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
