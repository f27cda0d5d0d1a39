"""Uses a library as its manual says, on ONNX Runtime or with isorun in its place, and saves the answers.

use_library.py ENGINE LIBRARY OUTPUT.npz [FILE]...
"""

import importlib
import sys
import wave
from pathlib import Path

import numpy as np


def read_speech(path):
    with wave.open(path) as file:
        return np.frombuffer(file.readframes(file.getnframes()), np.int16) / np.float32(32768)


def spans(timestamps):
    return [[span["start"], span["end"]] for span in timestamps]


def rapidocr(picture):
    from rapidocr import RapidOCR

    result = RapidOCR()(picture)
    return {"texts": result.txts, "boxes": result.boxes, "scores": result.scores}


def magika(*files):
    from magika import Magika

    results = Magika().identify_paths(files)
    return {"labels": [str(result.output.label) for result in results], "scores": [result.score for result in results]}


def fastembed(folder):
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=name), dim=384)
    texts = ["A man plays a guitar.", "Shares fell on Monday, after a long and quiet summer.", "Music", "Tea " * 90]
    return {"vectors": list(TextEmbedding(name, specific_model_path=folder).embed(texts, batch_size=3))}


def rembg(picture, model):
    from PIL import Image
    from rembg import new_session, remove

    return {"pixels": np.asarray(remove(Image.open(picture), session=new_session("u2net_custom", model_path=model)))}


def piper(voice):
    from piper import PiperVoice, SynthesisConfig

    # The two engines draw different random numbers.
    settings = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0)
    chunks = PiperVoice.load(voice).synthesize("The rain has stopped. Shall we walk to the station?", settings)
    return {"audio": np.concatenate([chunk.audio_float_array for chunk in chunks])}


def silero_vad(recording):
    import torch
    from silero_vad import get_speech_timestamps, load_silero_vad

    model, speech = load_silero_vad(onnx=True), torch.from_numpy(read_speech(recording))
    return {"spans": spans(get_speech_timestamps(speech, model)), "speech": model.audio_forward(speech, 16000).numpy()}


def faster_whisper(recording):
    """It uses ONNX Runtime for finding speech, and CTranslate2 for the rest."""
    from faster_whisper.vad import VadOptions, get_speech_timestamps, get_vad_model

    speech = read_speech(recording)
    return {
        "spans": spans(get_speech_timestamps(speech, VadOptions(min_silence_duration_ms=100, speech_pad_ms=30))),
        "speech": get_vad_model()(speech[: len(speech) // 512 * 512]),
    }


if __name__ == "__main__":
    engine, library, output, *files = sys.argv[1:]
    sys.modules["onnxruntime"] = importlib.import_module(engine)
    np.savez(output, **globals()[library](*files))
    loaded = [Path(getattr(module, "__file__", None) or "").parts for module in list(sys.modules.values())]
    assert any(parts[-3:-1] == ("onnxruntime", "capi") for parts in loaded) == (engine == "onnxruntime")
