"""Finding a language model's files, on disk or on the Hugging Face Hub."""

import importlib
import os
import re
from pathlib import Path
from typing import Any

from isorun._errors import InvalidArgument

_HUB_NAME = re.compile(r"(?P<repository>\w[\w.-]*/\w[\w.-]*)(/(?P<file>.+\.(gguf|onnx)))?")
_MODEL_ENDINGS = (".gguf", ".onnx", ".isorun")
_SMALL_FILES = ["*.json", "*.jinja", "*tokenizer.model", "*merges.txt"]


def import_extra(name: str, purpose: str) -> Any:
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise InvalidArgument(f'{purpose} needs the {name} package; run: pip install "isorun[text]"') from error


def _download(repository: str, file: str | None) -> Path:
    hub = import_extra("huggingface_hub", "downloading a model")
    if file is None:
        patterns = [*_SMALL_FILES, "model*.safetensors"]
    elif file.endswith(".gguf"):
        patterns = [re.sub(r"-\d{5}-of-(\d{5})\.gguf$", r"-*-of-\1.gguf", file)]
    else:
        # The weights of an ONNX file have its name with another ending.
        patterns = [*_SMALL_FILES, f"{file}*"]
    try:
        return Path(hub.snapshot_download(repository, allow_patterns=patterns), file or "")
    except Exception as error:
        raise InvalidArgument(
            f"{repository}: there is no such file or folder, and the Hugging Face Hub does not give it: {error}"
        ) from error


def _only_model_in(folder: Path) -> Path:
    if (folder / "config.json").is_file() and any(folder.glob("model*.safetensors*")):
        return folder
    for name in ("model.onnx", "onnx/model.onnx"):
        if (folder / name).is_file():
            return folder / name
    later_part = re.compile(r"-(?!00001)\d{5}-of-\d{5}\.gguf$")
    files = sorted(
        path for path in folder.iterdir() if path.suffix in _MODEL_ENDINGS and not later_part.search(path.name)
    )
    if len(files) > 1:
        raise InvalidArgument(f"{folder}: give one of the models in it: {', '.join(path.name for path in files)}")
    if not files and not (folder / "config.json").is_file():
        raise InvalidArgument(f"{folder}: it holds no checkpoint; give the path of a .gguf or .onnx file in it")
    return files[0] if files else folder


def locate(model: str | os.PathLike[str]) -> Path:
    """The file or checkpoint folder that a path or a hub name stands for."""
    path = Path(model).expanduser()
    name = _HUB_NAME.fullmatch(model) if isinstance(model, str) else None
    if name and not Path(path.parts[0]).exists() and not name["repository"].endswith(_MODEL_ENDINGS):
        path = _download(name["repository"], name["file"])
    return _only_model_in(path) if path.is_dir() else path


def folder_of(model: Path) -> Path:
    """Where the tokeniser lies. The Hub keeps ONNX files in a folder below it."""
    folder = model if model.is_dir() else model.parent
    return folder.parent if folder.name == "onnx" and not (folder / "tokenizer_config.json").is_file() else folder
