"""Run the tests, installing what they need first. Arguments go to pytest."""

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
    os.chdir(ROOT)
    sys.exit(pytest.main(["-n", "auto", "--maxprocesses", "4", *sys.argv[1:]]))
