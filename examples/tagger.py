"""Tag each character of a line of Python with its token's kind. Lines vary widely in length."""

import argparse
import inspect
import io
import tokenize

import keras

from tffeed import DataFeeder

keras.utils.set_random_seed(0)
KINDS = {tokenize.NAME: "name", tokenize.OP: "operator", tokenize.COMMENT: "comment"}

source = inspect.getsource(argparse)
lines = source.splitlines()
tags = [["other"] * len(line) for line in lines]
for token in tokenize.generate_tokens(io.StringIO(source).readline):
    if kind := KINDS.get(token.type):
        tags[token.start[0] - 1][token.start[1] : token.end[1]] = [kind] * len(token.string)
characters = [[min(ord(character), 127) for character in line] for line in lines]

feeder = DataFeeder(characters, tags, n_classes=4, pad_value=0, bucket=True)
train, test = feeder.subset([bool(line) for line in lines]).split(0.8, 0.2)
model = keras.Sequential(
    [
        feeder.keras_inputs(),
        keras.layers.Embedding(128, 16),
        keras.layers.GRU(32, return_sequences=True),
        keras.layers.Dense(4, "softmax"),
    ]
)
# Padded positions have weight 0, which only weighted metrics take into account.
model.compile(
    keras.optimizers.Adam(0.02), "categorical_crossentropy", weighted_metrics=["accuracy"]
)
model.fit(train.dataset("train"), epochs=3, shuffle=False, verbose=0)
_, accuracy = model.evaluate(test.dataset("eval"), verbose=0)
print(f"Characters tagged correctly: {accuracy:.1%}")
