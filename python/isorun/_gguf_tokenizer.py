"""The tokeniser that a GGUF file describes. `transformers` builds it, but would read the file only with PyTorch."""

import struct
from pathlib import Path
from typing import Any, BinaryIO

from isorun._model_files import import_extra

_MAGIC = b"GGUF"
_STRING, _LIST = 8, 9
_NUMBERS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}


def is_gguf(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(_MAGIC)) == _MAGIC


def _unpack(file: BinaryIO, layout: str) -> tuple[Any, ...]:
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def _read_value(file: BinaryIO, kind: int) -> Any:
    if kind == _STRING:
        return file.read(*_unpack(file, "<Q")).decode(errors="replace")
    if kind == _LIST:
        item, count = _unpack(file, "<IQ")
        return [_read_value(file, item) for _ in range(count)]
    return _unpack(file, "<" + _NUMBERS[kind])[0]


def _read_metadata(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        *_, count = _unpack(file, "<4sIQQ")
        return {_read_value(file, _STRING): _read_value(file, *_unpack(file, "<I")) for _ in range(count)}


def load_gguf_tokenizer(path: Path) -> Any:
    transformers, builders = (
        import_extra(name, "generating text") for name in ("transformers", "transformers.integrations.gguf")
    )
    metadata = _read_metadata(path)
    if "tokenizer.ggml.tokens" not in metadata:
        raise ValueError("the file has no vocabulary")
    description, settings = (
        {
            name: metadata[f"tokenizer.{key}"]
            for key, name in builders.GGUF_TOKENIZER_MAPPING[part].items()
            if f"tokenizer.{key}" in metadata
        }
        for part in ("tokenizer", "tokenizer_config")
    )
    # Where a file does not say, a SentencePiece text starts with its token for that.
    settings.setdefault("add_bos_token", description["tokenizer_type"] == "llama")
    for role in "bos", "eos", "unk", "pad":
        if f"{role}_token_id" in description:
            settings[f"{role}_token"] = description["tokens"][description[f"{role}_token_id"]]
    backend, _ = builders.convert_gguf_tokenizer(metadata["general.architecture"], description)
    return transformers.PreTrainedTokenizerFast(tokenizer_object=backend, **settings)
