"""llama.cpp, through llama-cpp-python, as an engine that generates tokens from GGUF files: `llama.cpp`."""

import importlib
import itertools
from typing import Any

import numpy as np
from conversions import from_array, to_array
from isorun_worker import Call, DeviceError, Engine, Generation, Identity, Model, Value, serve

# How many tokens follow a prompt before it goes back to the prompt's end, and how many one call of llama.cpp takes.
TIMED_TOKENS, CHUNK = 64, 2048


class LlamaCpp(Engine):
    def __init__(self, device: str, threads: int) -> None:
        self.api: Any = importlib.import_module("llama_cpp")
        importlib.import_module("llama_cpp._logger").set_verbose(False)
        self.api.llama_backend_init()
        if device != "cpu" and not self.api.llama_supports_gpu_offload():
            raise DeviceError("this build of llama-cpp-python has no GPU backend")
        self.device, self.threads = device, threads
        self.model: Any = None
        self.context: Any = None
        self.what = Generation(1, 1, False)
        self.batch = self.api.llama_batch_init(CHUNK, 0, 1)
        self.identity = Identity("llama.cpp", self.api.__version__, device)

    def load(self, model: Model) -> None:
        if model.generation is None or model.precision != "model":
            raise ValueError("llama.cpp only generates tokens, at the model's own precision")
        self.what = model.generation
        if self.context:
            self.api.llama_free(self.context)
        if self.model:
            self.api.llama_model_free(self.model)
        loading = self.api.llama_model_default_params()
        loading.n_gpu_layers = 0 if self.device == "cpu" else 2**31 - 1
        self.model, self.context = self.api.llama_model_load_from_file(model.path.encode(), loading), None
        if not self.model:
            raise ValueError(f"llama.cpp cannot load {model.path}; it reads only GGUF files")
        self.vocabulary = self.api.llama_vocab_n_tokens(self.api.llama_model_get_vocab(self.model))
        settings = self.api.llama_context_default_params()
        settings.n_ctx = self.what.batch * (self.what.length + TIMED_TOKENS + 1)
        settings.n_seq_max, settings.n_batch = self.what.batch, CHUNK
        settings.n_threads = settings.n_threads_batch = self.threads
        settings.op_offload = self.device != "cpu"
        self.context = self.api.llama_init_from_model(self.model, settings)
        if not self.context:
            raise ValueError("llama.cpp cannot make a context of that size")

    def feed(self, tokens: Any, start: int) -> list[Any]:
        """Replaces the cache from `start` on with `tokens`, [batch, length]. Gives each row's last logits."""
        self.api.llama_memory_seq_rm(self.api.llama_get_memory(self.context), -1, start, -1)
        rows, width = len(tokens), CHUNK // len(tokens)
        for first in range(0, tokens.shape[1], width):
            chunk = tokens[:, first : first + width].T
            self.batch.n_tokens = count = chunk.size
            np.ctypeslib.as_array(self.batch.token, (count,))[:] = chunk.ravel()
            np.ctypeslib.as_array(self.batch.pos, (count,))[:] = start + first + np.arange(count) // rows
            np.ctypeslib.as_array(self.batch.n_seq_id, (count,))[:] = 1
            np.ctypeslib.as_array(self.batch.logits, (count,))[:] = np.arange(count) >= count - rows
            if self.api.llama_decode(self.context, self.batch) != 0:
                raise ValueError("llama_decode has failed")
        places = range(self.batch.n_tokens - rows, self.batch.n_tokens)
        return [
            np.ctypeslib.as_array(self.api.llama_get_logits_ith(self.context, i), (self.vocabulary,)) for i in places
        ]

    def run(self, inputs: dict[str, Value]) -> list[Value]:
        tokens = to_array(inputs["tokens"])
        for place in range(CHUNK):
            self.batch.seq_id[place][0] = place % len(tokens)
        self.feed(tokens[:, :-1], 0)
        return [from_array(np.stack(self.feed(tokens[:, -1:], tokens.shape[1] - 1)))]

    def bind(self, inputs: dict[str, Value]) -> Call:
        def choose(tokens: Any, start: int) -> Any:
            return np.array([[row.argmax()] for row in self.feed(tokens, start)])

        prompts = np.arange(self.what.batch * self.what.length).reshape(self.what.batch, -1) % self.vocabulary
        if self.what.times_prompt:
            return lambda: choose(prompts, 0)
        chosen, steps = choose(prompts, 0), itertools.cycle(range(TIMED_TOKENS))

        def step() -> None:
            chosen[:] = choose(chosen, self.what.length + next(steps))

        return step


def main() -> None:
    serve(LlamaCpp)


if __name__ == "__main__":
    main()
