"""Finds a model's files: in a folder, in the local cache, or by downloading them."""

import contextlib
import io
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from huggingface_hub import snapshot_download
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError, RevisionNotFoundError
from tqdm.auto import tqdm

from agents.errors import UserError
from agents.files import read_json
from agents.models.spec import model_folder

Progress = Callable[[str], None]
# Weights are safetensors only: the other formats can run code when they are loaded.
_FILES: dict[str, Any] = {
    "allow_patterns": ["*.json", "model*.safetensors", "[0-9]*/model.safetensors", "*.txt", "*.model", "*.jinja"],
    "ignore_patterns": ["onnx/*", "openvino/*", "runs/*"],
}


def cached(name: str, revision: str | None) -> Path | None:
    """A model's folder in the cache, if that has it whole."""
    with contextlib.suppress(OSError, ValueError):
        folder = Path(snapshot_download(name, revision=revision, local_files_only=True, **_FILES))
        index = folder / "model.safetensors.index.json"
        weights = read_json(index)["weight_map"].values() if index.exists() else ["model.safetensors"]
        if all(
            (folder / file).exists() for file in ("config.json", "tokenizer.json", *weights, *_module_files(folder))
        ):
            return folder
    return None


def _module_files(folder: Path) -> list[str]:
    """What an embedder's modules after the transformer need. Of those, a Dense one has weights."""
    listing = folder / "modules.json"
    modules = json.loads(listing.read_bytes()) if listing.exists() else []
    needs = {"Pooling": ["config.json"], "Dense": ["config.json", "model.safetensors"]}
    return [f"{each['path']}/{file}" for each in modules for file in needs.get(each["type"].rpartition(".")[2], [])]


def fetch(name: str, revision: str | None, progress: Progress | None = None) -> Path:
    """The folder that holds a model. Nothing goes over the network when the cache has it whole."""
    if folder := model_folder(name) or cached(name, revision):
        return folder
    reporter = progress and _reporter(name, progress)
    try:
        return Path(snapshot_download(name, revision=revision, tqdm_class=reporter, **_FILES))
    except Exception as error:  # The hub's client lets its HTTP library's errors through.
        if refusal := _refusal(name, error):
            raise UserError(f"Cannot get the model {name}: {refusal}") from error
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise UserError(
            f"Cannot get the model {name}: it is not a folder, is not in the cache, and could not be downloaded "
            f"({reason}). Check the name and the network, or name a folder that holds the model: for the agent with "
            "`--model FOLDER --adapter starter` or Base model in the app, and for memory with AGILE_EMBEDDER."
        ) from error


def _refusal(name: str, error: BaseException | None) -> str | None:
    """Why the Hub said no, if it did. Its client may wrap that in an error about the connection."""
    login = "then log in with `hf auth login`, or set HF_TOKEN."
    while error:
        if isinstance(error, GatedRepoError):
            return f"it is gated. Accept its terms at https://huggingface.co/{name}, {login}"
        if isinstance(error, RevisionNotFoundError):
            return "the Hub has no such revision of it."
        if isinstance(error, RepositoryNotFoundError):
            return f"it is not a folder, and the Hub has no public model of that name. If it is private, {login[5:]}"
        error = error.__cause__
    return None


def _reporter(name: str, progress: Progress) -> Any:
    class Reporter(tqdm):  # type: ignore[type-arg]
        def __init__(self, *args: Any, **options: Any) -> None:
            options.pop("name", None)
            options.update(file=io.StringIO(), disable=False)
            super().__init__(*args, **options)

        def display(self, *args: Any, **options: Any) -> None:
            if self.unit == "B" and self.total and self.n < self.total:  # A full bar is drawn again when collected.
                progress(f"Downloading {name}: {self.n / 1e6:.0f} of {self.total / 1e6:.0f} MB")

    return Reporter
