"""Answers a prompt with a language model, or chats with it."""

import argparse
import contextlib
import importlib
import sys
from collections.abc import Iterator
from typing import Any

from isorun import Error, InvalidArgument, TextGenerator


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m isorun.generate", description=__doc__)
    add = parser.add_argument
    add("model", help="a .gguf file, a checkpoint's folder, a name on the Hugging Face Hub, or an ONNX decoder")
    add("-d", "--device", default="cpu", help="KIND[:INDEX][:PROFILE] or auto (default: cpu)")
    add("-p", "--prompt", help="answer this and end; without it, each line of standard input is a turn of a chat")
    add("-s", "--system", help="the system message")
    add("--raw", action="store_true", help="continue the text as it is, with no chat template")
    add("-n", "--max-tokens", type=int, default=1024, help="the most tokens of an answer (default: 1024)")
    add("-c", "--context", type=int, help="the most tokens of a conversation (default: the model's, up to 4096)")
    add("-t", "--temperature", type=float, default=0, help="0, the default, takes the likeliest token")
    add("--top-k", type=int, default=0, help="draw from so many of the likeliest tokens")
    add("--top-p", type=float, default=1, help="draw from the likeliest tokens that reach this probability")
    add("--seed", type=int, help="fix the draws")
    add("--tokenizer", help="a path or hub name that has the tokeniser, if the model lacks one")
    add("--threads", type=int, help="how many threads to use (default: one for each available CPU)")
    return parser


def _turns() -> Iterator[str]:
    is_typed = sys.stdin.isatty()
    with contextlib.suppress(ImportError):
        if is_typed:
            importlib.import_module("readline")
    with contextlib.suppress(EOFError):
        while True:
            if line := input("> " if is_typed else "").strip():
                yield line


def _converse(generator: TextGenerator, arguments: argparse.Namespace) -> None:
    settings = {name: getattr(arguments, name) for name in ("max_tokens", "temperature", "top_k", "top_p")}
    is_raw = arguments.raw or not generator.tokenizer.chat_template
    if is_raw and arguments.system:
        raise InvalidArgument("a system message needs a chat template, and none is in use")
    messages = [{"role": "system", "content": arguments.system}] if arguments.system else []
    for turn in _turns() if arguments.prompt is None else [arguments.prompt]:
        messages.append({"role": "user", "content": turn})
        prompt: Any = turn if is_raw else messages
        answer = ""
        try:
            for piece in generator.generate(prompt, **settings):
                print(piece, end="", flush=True)
                answer += piece
        except KeyboardInterrupt:
            # In a chat, this ends only the answer.
            if arguments.prompt is not None or not sys.stdin.isatty():
                raise
        print(flush=True)
        messages.append({"role": "assistant", "content": answer})


def main() -> int:
    arguments = _parser().parse_args()
    try:
        loading = {name: getattr(arguments, name) for name in ("context", "tokenizer", "threads", "seed")}
        _converse(TextGenerator(arguments.model, arguments.device, **loading), arguments)
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InvalidArgument) else 3
    except KeyboardInterrupt:
        print(file=sys.stderr)
        return 130
    except BrokenPipeError:
        # Closing it keeps the interpreter from reporting the same failure as it exits.
        with contextlib.suppress(BrokenPipeError):
            sys.stdout.close()
    return 0


if __name__ == "__main__":
    sys.exit(main())
