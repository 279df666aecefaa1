"""SciPy's own tests of the functions that we have pass against ours."""

import os
import re
import subprocess
import sys
from pathlib import Path

from support import ROOT


def test_scipys_tests_pass(tmp_path):
    modules = [f"scipy.ndimage.tests.test_{name}" for name in ("filters", "morphology")]
    options = ["-q", "--tb=short", "-p", "scipy_plugin", "-p", "no:cacheprovider", "--pyargs"]
    path = os.pathsep.join([str(Path(__file__).parent), str(ROOT)])
    run = subprocess.run(
        [sys.executable, "-m", "pytest", *options, *modules],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": path},
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stdout[-5000:] + run.stderr
    assert "never called: []" in run.stdout
    assert int(re.search(r"(\d+) passed", run.stdout)[1]) > 1000
