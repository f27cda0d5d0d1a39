"""Generating text with a language model."""

import operator
import os
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, TypedDict, Unpack, overload

from isorun import _native
from isorun._devices import warn_of_passed_over
from isorun._errors import InvalidArgument
from isorun._model import Module, Weights, make_options, read_model, set_state
from isorun._model_files import locate
from isorun._progress import ProgressBar
from isorun._tokenizer import Messages, Tokenizer

_INT32_END = 2**31


class Settings(TypedDict, total=False):
    max_tokens: int | None
    temperature: float
    top_k: int
    top_p: float
    seed: int | None
    stop_tokens: Iterable[int] | None


def _integer(what: str, value: Any, end: int = _INT32_END) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise InvalidArgument(f"{what} is {value!r:.40}, and must be an integer") from None
    if not 0 <= number < end:
        raise InvalidArgument(f"{what} is {number}, and must be from 0 to {end - 1}")
    return number


def _token_list(tokens: Any) -> list[int]:
    if isinstance(tokens, str) or not isinstance(tokens, Iterable):
        raise InvalidArgument(f"the tokens are {tokens!r:.40}; give a list of integers, or give text to `generate`")
    return [_integer("a token", token) for token in tokens]


class TextGenerator:
    """A language model that is loaded on a device, with the cache of its latest generation.

    `model` is a .gguf file, a checkpoint's folder, a name on the Hugging Face Hub, an ONNX decoder or a module.
    `context` is the most tokens of one sequence, its prompt included; by default the model's own, up to 4,096.
    `tokenizer` replaces the model's: one of `transformers`, or a path or hub name. `progress` shows a bar while
    loading; by default, on a terminal. The other arguments are those of InferenceSession.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] | Module,
        device: str = "cpu",
        *,
        context: int | None = None,
        tokenizer: Any = None,
        threads: int | None = None,
        precision: str = "model",
        reproducible: bool = False,
        tune: bool = False,
        cache: bool = True,
        seed: int | None = None,
        weights: Weights | None = None,
        progress: bool | None = None,
    ) -> None:
        source = model if isinstance(model, Module) else locate(model)
        self._tokenizer_source = tokenizer if tokenizer is not None or isinstance(source, Module) else source.absolute()
        options = make_options(threads, precision, None, None, reproducible, tune)
        options.set_device(device)
        warn_of_passed_over(device)
        set_state(options, seed, weights)
        if not cache:
            options.set_cache("")
        with ProgressBar() as bar:
            if progress or (progress is None and sys.stderr is not None and sys.stderr.isatty()):
                options.set_progress(bar.update)
            self._native = _native.Generator.create(read_model(source), options, _integer("the context", context or 0))
        self._stop_tokens = self._native.stop_tokens
        self._lock = threading.Lock()
        self._generation = 0

    @property
    def device(self) -> str:
        """The device in use, such as "cuda:0"."""
        return self._native.device

    @property
    def context(self) -> int:
        return self._native.context

    @property
    def reused_tokens(self) -> int:
        """How many tokens of the latest prompts were found in the cache."""
        return self._native.reused_tokens

    @property
    def tokenizer(self) -> Any:
        """The tokeniser, of `transformers`. It is loaded when it is first needed."""
        return self._tokenizer.inner

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        if self._tokenizer_source is None:
            raise InvalidArgument(
                "a compiled module has no tokeniser; name one with `tokenizer`, or use generate_tokens"
            )
        return Tokenizer(self._tokenizer_source)

    @overload
    def generate_tokens(self, prompt: Sequence[int], **settings: Unpack[Settings]) -> Iterator[int]: ...
    @overload
    def generate_tokens(
        self, prompt: Sequence[Sequence[int]], **settings: Unpack[Settings]
    ) -> Iterator[list[int | None]]: ...
    def generate_tokens(self, prompt: Any, **settings: Unpack[Settings]) -> Iterator[Any]:
        """Gives the tokens that continue `prompt`, up to a stop token, `max_tokens` (256) or the end of the context.

        A `temperature` of 0, the default, takes the likeliest token. Otherwise each is drawn from the `top_k`
        likeliest, and of those from the likeliest that reach the share `top_p`. `stop_tokens` replace the model's own.
        For a list of prompts, each step gives a list, with None for a sequence that has ended.
        """
        items = prompt.tolist() if hasattr(prompt, "tolist") else prompt
        if isinstance(items, Sequence) and not isinstance(items, str) and items and isinstance(items[0], Iterable):
            steps = self._start([_token_list(one) for one in items], self._stop_tokens, **settings)
            return ([None if token < 0 else token for token in step] for step in steps)
        return (step[0] for step in self._start([_token_list(items)], self._stop_tokens, **settings))

    @overload
    def generate(self, prompt: str | Messages, **settings: Unpack[Settings]) -> Iterator[str]: ...
    @overload
    def generate(self, prompt: list[str] | Sequence[Messages], **settings: Unpack[Settings]) -> Iterator[list[str]]: ...
    def generate(self, prompt: Any, **settings: Unpack[Settings]) -> Iterator[Any]:
        """Gives the pieces of text that continue a string, or that answer a list of messages with roles and contents.

        The settings are those of generate_tokens. For a list of prompts, each step gives a piece for each.
        """
        if not isinstance(prompt, Sequence) or isinstance(prompt, bytes) or (not prompt and prompt != ""):
            raise InvalidArgument(f"the prompt is {prompt!r:.40}; give a string, or a list of messages")
        is_single = isinstance(prompt, str) or isinstance(prompt[0], Mapping)
        prompts: Sequence[Any] = [prompt] if is_single else prompt
        if not all(isinstance(one, Sequence) for one in prompts):
            raise InvalidArgument(f"the prompt is {prompt!r:.40}; give tokens to generate_tokens")
        tokenizer = self._tokenizer
        encoded = [tokenizer.encode(one) for one in prompts]
        # Whether a token starts with a space may depend on those before it.
        streams = [
            tokenizer.stream(tokens[-8:] if isinstance(one, str) else [])
            for one, tokens in zip(prompts, encoded, strict=True)
        ]
        steps = self._start(encoded, self._stop_tokens + tokenizer.stop_tokens, **settings)
        pieces = (
            ["" if token < 0 else text(token) for text, token in zip(streams, step, strict=True)] for step in steps
        )
        return (step[0] if is_single else step for step in pieces if any(step))

    def _start(
        self,
        prompts: list[list[int]],
        usual_stops: list[int],
        /,
        *,
        max_tokens: int | None = 256,
        temperature: float = 0,
        top_k: int = 0,
        top_p: float = 1,
        seed: int | None = None,
        stop_tokens: Iterable[int] | None = None,
    ) -> Iterator[list[int]]:
        if not 0 < top_p <= 1:
            raise InvalidArgument(f"top_p is {top_p}, and must be more than 0 and at most 1")
        most = 0 if max_tokens is None else _integer("max_tokens", max_tokens, 2**63)
        sampling = (
            float(temperature),
            _integer("top_k", top_k),
            float(top_p),
            None if seed is None else _integer("the seed", seed, 2**64),
        )
        stops = usual_stops if stop_tokens is None else _token_list(stop_tokens)
        with self._lock:
            self._native.start(prompts, most, *sampling, stops)
            self._generation += 1
            return iter(()) if max_tokens == 0 else self._steps(self._generation)

    def _steps(self, generation: int) -> Iterator[list[int]]:
        while True:
            with self._lock:
                if generation != self._generation:
                    raise InvalidArgument("a later call has ended this generation; give several prompts as one list")
                tokens = self._native.next()
            if not tokens:
                return
            yield tokens
