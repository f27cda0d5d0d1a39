"""Text to tokens and back, through Hugging Face's tokenisers and chat templates."""

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from isorun._errors import InvalidArgument
from isorun._gguf_tokenizer import is_gguf, load_gguf_tokenizer
from isorun._model_files import folder_of, import_extra

Messages = Sequence[Mapping[str, Any]]


def _load(source: str | os.PathLike[str]) -> Any:
    # Otherwise it says that it has no models without PyTorch, and none are wanted.
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")
    transformers = import_extra("transformers", "generating text")
    path = Path(source)
    try:
        if is_gguf(path):
            return load_gguf_tokenizer(path)
        place = folder_of(path) if path.exists() else source
        if path.exists() and not any(Path(place).glob("tokenizer*")):
            raise FileNotFoundError(f"{place} has no tokenizer.json")
        return transformers.AutoTokenizer.from_pretrained(place, trust_remote_code=False)
    except Exception as error:
        raise InvalidArgument(
            f"{source}: no tokeniser can be read ({error}); name one with `tokenizer`, or use generate_tokens"
        ) from error


class Tokenizer:
    def __init__(self, source: Any) -> None:
        """`source` is a tokeniser of `transformers`, or a path or hub name that has one."""
        self.inner = _load(source) if isinstance(source, str | os.PathLike) else source

    @property
    def stop_tokens(self) -> list[int]:
        return [] if self.inner.eos_token_id is None else [self.inner.eos_token_id]

    def encode(self, prompt: str | Messages) -> list[int]:
        if isinstance(prompt, str):
            return list(self.inner.encode(prompt, verbose=False))
        if not self.inner.chat_template:
            raise InvalidArgument("the tokeniser has no chat template, so the model only continues text; give a string")
        try:
            text = self.inner.apply_chat_template(list(prompt), add_generation_prompt=True, tokenize=False)
        except Exception as error:
            raise InvalidArgument(f"the model's chat template refuses the messages: {error}") from error
        return list(self.inner.encode(text, add_special_tokens=False, verbose=False))

    def stream(self, before: Sequence[int]) -> Callable[[int], str]:
        """Gives the text that each token adds after `before`, which is "" until a character is complete."""
        stream = import_extra("tokenizers.decoders", "generating text").DecodeStream(
            list(before), skip_special_tokens=True
        )
        return lambda token: stream.step(self.inner.backend_tokenizer, token) or ""
