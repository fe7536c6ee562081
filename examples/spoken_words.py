"""Recognise spoken words from WAV files of varying length. It needs the program espeak-ng."""

import itertools
import subprocess
import tempfile
import wave
from pathlib import Path

import keras
import numpy as np

from tffeed import DataFeeder

keras.utils.set_random_seed(0)
WORDS = ["yes", "no", "left", "right", "stop", "go"]
VOICES = ["m1", "m2", "m3", "m4", "f1", "f2", "f3", "f4"]

folder = tempfile.TemporaryDirectory()
paths, words, voices = [], [], []
for word, voice, speed in itertools.product(WORDS, VOICES, [100, 140, 180, 220]):
    path = Path(folder.name, f"{word}-{voice}-{speed}.wav")
    speak = ["espeak-ng", "-z", "-v", f"en+{voice}", "-s", str(speed), "-w", path, word]
    subprocess.run(speak, check=True)
    paths.append(path)
    words.append(word)
    voices.append(voice)


def spectrogram(path, training, rng):
    """32 bands for every 12 ms of the clip. In training, noise is added first."""
    with wave.open(str(path)) as file:
        sound = np.frombuffer(file.readframes(file.getnframes()), np.int16) / 2**15
    if training:
        sound += rng.normal(0, rng.uniform(0, 0.003), len(sound))
    frames = np.lib.stride_tricks.sliding_window_view(sound, 512)[::256]
    spectrum = abs(np.fft.rfft(frames * np.hanning(512)))
    return np.log1p(spectrum[:, :128].reshape(-1, 32, 4).sum(axis=2))


clips = DataFeeder(paths, words, classes=WORDS, read=spectrogram, pad_value=0, batch_size=16)
train, test = clips.split(0.75, 0.25, groups=voices)
model = keras.Sequential(
    [
        clips.keras_inputs(),
        keras.layers.Conv1D(32, 5, activation="relu"),
        keras.layers.GlobalMaxPooling1D(),
        keras.layers.Dense(len(WORDS), "softmax"),
    ]
)
model.compile(keras.optimizers.Adam(0.01), "categorical_crossentropy", metrics=["accuracy"])
model.fit(train.dataset("train"), epochs=12, shuffle=False, verbose=0)
_, accuracy = model.evaluate(test.dataset("eval"), verbose=0)
print(f"Words recognised from voices not heard before: {accuracy:.1%}")
folder.cleanup()
