"""Clean installs outside the checkout, with the newest versions that the declared ranges allow."""

import os
import shutil
import subprocess
import sys

import pytest

from helpers import ROOT, SAMPLE

pytestmark = pytest.mark.heavy


def run(*command, cwd=None):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    run(
        sys.executable,
        "-m",
        "pip",
        "wheel",
        "-q",
        "--no-deps",
        "-w",
        folder := tmp_path_factory.mktemp("dist"),
        ROOT,
    )
    return next(folder.glob("codemill-*.whl"))


@pytest.mark.parametrize("origin", ["wheel", "git"])
@pytest.mark.parametrize(
    "python",
    [sys.executable, os.environ.get("PYTHON_313", "python3.13")],
    ids=["this Python", "3.13"],
)
def test_an_installed_package_does_the_main_job(tmp_path, wheel, python, origin):
    run(python, "-m", "venv", venv := tmp_path / "venv")
    run(
        venv / "bin/pip",
        "install",
        "-q",
        "--no-compile",
        wheel if origin == "wheel" else f"git+{ROOT.as_uri()}",
    )
    shutil.copytree(SAMPLE, tmp_path / "repos")
    for command in ("init", "run recipe.yaml", "build repos/* -o built", "verify --deep", "report"):
        run(venv / "bin/codemill", *command.split(), cwd=tmp_path)
    assert "<go_func>" in run(venv / "bin/codemill", "show", "built", "bucket.go", cwd=tmp_path)
    assert len(list(venv.glob("lib/*/site-packages/codemill*/py.typed"))) == 2
    assert not list(venv.glob("lib/*/site-packages/torch"))
    shutil.rmtree(venv)
