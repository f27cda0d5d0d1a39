"""Prints how likely speech is in each 32 ms of a recording, carrying Silero VAD's state from one run to the next."""

import argparse
import wave
from typing import Any

import numpy as np

import isorun

RATE = 16000
CHUNK = 512
# The model sees the end of the previous chunk again.
OVERLAP = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="silero_vad.onnx")
    parser.add_argument("recording", help="a WAV file: mono, 16 bits, 16 kHz")
    parser.add_argument("-d", "--device", default="cpu")
    arguments = parser.parse_args()

    session = isorun.InferenceSession(arguments.model, device=arguments.device)
    state: Any = np.zeros((2, 1, 128), np.float32)
    window = np.zeros(OVERLAP, np.float32)
    with wave.open(arguments.recording) as recording:
        if (recording.getnchannels(), recording.getsampwidth(), recording.getframerate()) != (1, 2, RATE):
            parser.error("the recording must be mono, 16 bits, 16 kHz")
        for index in range(recording.getnframes() // CHUNK):
            chunk = np.frombuffer(recording.readframes(CHUNK), np.int16).astype(np.float32) / 32768
            window = np.concatenate([window[-OVERLAP:], chunk])
            speech, state = session.run_on_device(None, {"input": window[None], "state": state, "sr": RATE})
            print(f"{index * CHUNK / RATE:.3f} {speech.numpy().item():.4f}")


if __name__ == "__main__":
    main()
