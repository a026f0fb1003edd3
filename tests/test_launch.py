"""The launcher, with a faked driver and a faked pip."""

import ast
import os
import platform
import shutil
import sys
import tomllib
from pathlib import Path

import pytest

import launch
from tests.conftest import ROOT

posix_only = pytest.mark.skipif(os.name == "nt", reason="The fakes are shell scripts.")


def script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.mark.parametrize(
    ("output", "build"),
    [
        ("580.65.06, 8.6\n", "cu130"),
        ("591.44, 12.0\r\n591.44, 6.1\r\n", "cu130"),
        ("550.54.14, 8.9\n", "cu126"),
        ("580.65.06, 6.1\n", "cu126"),
        ("572.16, 12.0\n", "cpu"),
        ("470.256.02, 7.5\n", "cpu"),
        ("535.1, 5.2\n", "cpu"),
        ("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.", "cpu"),
        ("", "cpu"),
    ],
)
def test_the_build_suits_the_driver(output, build):
    assert launch.choose_build(output)[0] == build


def test_windows_never_gets_the_plain_build_for_a_gpu():
    plain = [["pip", "install", launch.TORCH]]
    attempts = launch.torch_attempts("cu130", "win32")
    assert plain not in attempts
    assert all("cu130" in " ".join(commands[-1]) for commands in attempts)
    assert launch.torch_attempts("cu130", "linux") == launch.torch_attempts("cpu", "darwin") == [plain]
    assert launch.torch_attempts("cpu", "linux")[-1] == plain


def test_the_constraints_pin_the_launchers_torch():
    assert launch.TORCH in (ROOT / "constraints.txt").read_text().split()


@pytest.mark.parametrize("minor", [8, 10, 15])
def test_a_python_without_wheels_is_told_so_before_anything_is_installed(monkeypatch, capfd, minor):
    ast.parse(Path(launch.__file__).read_text(), feature_version=(3, 5))
    with monkeypatch.context() as patch:
        patch.delattr(launch, "Environment")
        patch.setattr(sys, "version_info", (3, minor, 1))
        assert launch.main([]) == 2
    assert f"needs Python 3.11 to 3.14, but this is Python 3.{minor}." in capfd.readouterr().err


def test_pip_accepts_the_same_pythons_as_the_launcher():
    required = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"]
    assert required == f">=3.{launch.OLDEST_PYTHON[1]},<3.{launch.NEWEST_PYTHON[1] + 1}"


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """A project whose Python logs each command, then runs the file `pip` if there is one."""
    for name in ("constraints.txt", "pyproject.toml"):
        shutil.copy(ROOT / name, tmp_path)
    script(tmp_path / "inner", f'echo "$*" >> {tmp_path}/log; if [ -f {tmp_path}/pip ]; then . {tmp_path}/pip; fi')
    script(tmp_path / "outer", f'mkdir -p "$3/bin"; cp {tmp_path}/inner "$3/bin/python"')
    script(tmp_path / "bin" / "nvidia-smi", "echo '550.54.14, 8.9'")
    monkeypatch.setattr(sys, "executable", str(tmp_path / "outer"))
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}:{os.environ['PATH']}")
    monkeypatch.delenv("AGILE_TORCH", raising=False)
    return tmp_path


def installs(clone, extra=""):
    (clone / "log").write_text("")
    launch.Environment(str(clone)).ensure(extra)
    return (clone / "log").read_text().splitlines()


@posix_only
def test_it_installs_once_and_again_when_the_requirements_change(clone, capfd):
    first = installs(clone)
    assert f"{launch.TORCH}+cu126" in first[0]
    assert all("--constraint constraints.txt" in line for line in first)
    assert installs(clone) == []
    assert "[test]" in installs(clone, "test")[-1]
    assert installs(clone, "test") == installs(clone) == []
    (clone / "constraints.txt").write_text("other==1")
    assert installs(clone) == first
    assert capfd.readouterr().out == ""


@posix_only
def test_another_build_replaces_the_one_installed(clone, monkeypatch):
    installs(clone)
    monkeypatch.setenv("AGILE_TORCH", "cu130")
    assert "uninstall" in installs(clone)[0]


@posix_only
def test_an_interrupted_install_starts_afresh(clone):
    (clone / "pip").write_text("touch .venv/half-a-package; kill -9 $$")
    with pytest.raises(KeyboardInterrupt):
        installs(clone)
    (clone / "pip").unlink()
    assert len(installs(clone)) == 2
    assert not (clone / ".venv" / "half-a-package").exists()


@posix_only
def test_a_dead_network_is_named_and_the_next_try_works(clone):
    (clone / "pip").write_text("echo 'Retrying after NewConnectionError'; exit 1")
    with pytest.raises(launch.SetupError, match="network is down"):
        installs(clone)
    (clone / "pip").unlink()
    assert len(installs(clone)) == 2


@posix_only
def test_a_failed_change_of_build_is_repaired(clone, monkeypatch):
    installs(clone)
    with monkeypatch.context() as patch:
        patch.setenv("AGILE_TORCH", "cu130")
        (clone / "pip").write_text('[ "$3" = uninstall ]')
        with pytest.raises(launch.SetupError):
            installs(clone)
    (clone / "pip").unlink()
    assert launch.TORCH in installs(clone)[0]


@posix_only
@pytest.mark.parametrize(
    ("version", "interpreter", "finished", "kept"),
    [
        ("3.15.1", "other", False, False),
        ("3.10.4", "outer", True, False),
        (platform.python_version(), "other", False, False),
        (platform.python_version(), "other", True, True),
        (platform.python_version(), "outer", False, True),
    ],
)
def test_an_environment_of_another_python_is_made_afresh(clone, version, interpreter, finished, kept):
    if finished:
        installs(clone)
    else:
        (clone / "pip").write_text("exit 1")
        with pytest.raises(launch.SetupError):
            installs(clone)
        (clone / "pip").unlink()
    (clone / ".venv" / "pyvenv.cfg").write_text(f"version = {version}\nexecutable = {clone / interpreter}\n")
    (clone / ".venv" / "a-package").touch()
    installs(clone)
    assert (clone / ".venv" / "a-package").exists() == kept
    assert installs(clone) == []
