"""Run the tests, installing what they need first. `--slow` adds the long ones, and other arguments go to pytest."""

import os
import sys

from bootstrap import ROOT, prepare

if __name__ == "__main__":
    prepare("test")
    import pytest

    if data := os.environ.get("MCALLOC_DATA"):
        os.environ["MCALLOC_DATA"] = os.path.abspath(data)  # noqa: PTH100
    # Tests that start a process of their own must import this checkout too.
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    # The workers keep the cores busy already.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.chdir(ROOT)
    arguments = [argument for argument in sys.argv[1:] if argument != "--slow"]
    selection = [] if "--slow" in sys.argv else ["-m", "not slow"]
    # A file's tests share fixtures and kernels, so they stay on one worker.
    sys.exit(pytest.main(["-n", "auto", "--maxprocesses", "4", "--dist", "loadfile", *selection, *arguments]))
