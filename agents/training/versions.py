"""Finds out exactly what a run trains with: the code, the libraries, the model and the data."""

import hashlib
import importlib.metadata
import importlib.util
import platform
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

import agents
from agents.files import ASSETS
from agents.models.spec import ADAPTER_WEIGHTS, adapter_folder, model_folder
from agents.registry import installed, split_name
from agents.training.settings import Settings
from agents.worlds.tools.scoring import score_names

_LIBRARIES = ("torch", "transformers", "peft", "bitsandbytes", "tokenizers", "numpy")
_PACKAGE = Path(agents.__file__).parent


def current_versions(settings: Settings) -> dict[str, str]:
    """Return a version or a checksum for each thing that a run's result depends on, besides its settings.

    Args:
        settings: The run's settings, with the model's revision pinned.
    """
    spec = settings.weights()
    versions = {"code": _checksum([*_PACKAGE.rglob("*.py"), *ASSETS.glob("*.toml")])}
    if commit := _commit():
        versions["commit"] = commit
    versions["python"] = platform.python_version()
    for library in _LIBRARIES:
        versions[library] = importlib.metadata.version(library)

    if folder := model_folder(spec.model):
        versions["model"] = _checksum(folder.glob("*.safetensors"))
    else:
        versions["model"] = f"{spec.model}@{spec.revision}"
    if spec.adapter:
        versions["adapter"] = _checksum([adapter_folder(spec.adapter) / ADAPTER_WEIGHTS])
    if ":" in settings.world or settings.world in installed("worlds"):
        versions["world"] = _version_of_module(split_name(settings.world, "worlds")[0])
    if scores := score_names(settings.where):
        versions["score"] = " ".join(_version_of_module(split_name(name, "rewards")[0]) for name in scores)
    if settings.data:
        data = Path(settings.data)
        versions["data"] = _checksum(data.rglob("*") if data.is_dir() else [data])
    return versions


def _version_of_module(module: str) -> str:
    """Return the checksum of a user's module, which is named by its file or by its dotted name."""
    if module.endswith(".py"):
        return _checksum([Path(module)])
    found = importlib.util.find_spec(module)
    return _checksum([Path(found.origin)]) if found and found.origin else ""


def _checksum(paths: Iterable[Path]) -> str:
    """Return 16 digits of a SHA-256 over the files' contents. Where they are kept makes no difference."""
    whole = hashlib.sha256()
    for path in sorted(paths):
        if path.is_file():
            with path.open("rb") as file:
                whole.update(hashlib.file_digest(file, "sha256").digest())
    return whole.hexdigest()[:16]


def _commit() -> str:
    """Return the commit of a clone, with "-dirty" if it has been edited. An installed package has none."""
    if not ((_PACKAGE.parent / ".git").exists() and shutil.which("git")):
        return ""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=12"]
    return subprocess.run(command, cwd=_PACKAGE, capture_output=True, text=True).stdout.strip()
