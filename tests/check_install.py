"""Install tffeed, and train with it outside the checkout.

It is installed from a wheel on this Python, and from a git URL on the newest Python present.
"""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
TRAIN = """
import pathlib, sys
import dask.array as da, keras, numpy as np, tffeed

package = pathlib.Path(tffeed.__file__).parent
assert package.is_relative_to(sys.prefix) and (package / "py.typed").exists()
x = np.random.default_rng(0).normal(size=(500, 2))
y = x.argmax(axis=1)
for feeder in [
    tffeed.DataFeeder(x, y, n_classes=2),
    tffeed.StreamingDataFeeder(lambda: zip(x, y), n_classes=2, n_samples=500),
    tffeed.DaskDataFeeder(da.from_array(x, chunks=100), y, n_classes=2),
]:
    model = keras.Sequential([feeder.keras_inputs(), keras.layers.Dense(2, "softmax")])
    model.compile(keras.optimizers.SGD(1.0), "categorical_crossentropy", metrics=["accuracy"])
    history = model.fit(feeder.dataset("train"), epochs=4, shuffle=False, verbose=0).history
    assert history["accuracy"][-1] > 0.9, history
    print(type(feeder).__name__, "trains")
"""


def newest_python():
    """On the PATH or in pyenv. Each is asked for its version, as a pyenv shim may not run."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    folders = [*map(Path, os.get_exec_path()), *pyenv.glob("versions/*/bin")]
    probe = "import ensurepip, sys; assert sys.version_info[3] == 'final'; print(sys.hexversion)"
    versions = {sys.executable: sys.hexversion}
    for python in (file for folder in folders for file in folder.glob("python3.*")):
        if re.fullmatch(r"python3\.\d+", python.name) and os.access(python, os.X_OK):
            answer = subprocess.run([python, "-c", probe], capture_output=True)
            if not answer.returncode:
                versions[str(python)] = int(answer.stdout)
    return max(versions, key=versions.get)


for origin, interpreter in (("wheel", sys.executable), ("git", newest_python())):
    with tempfile.TemporaryDirectory() as folder:
        python = f"{folder}/env/bin/python"

        def run(*command, folder=folder):
            subprocess.run(command, cwd=folder, check=True)

        run(interpreter, "-m", "venv", "env")
        requirement = f"git+{ROOT.as_uri()}"
        if origin == "wheel":
            run(python, "-m", "pip", "wheel", "-q", "--no-deps", ROOT)
            [requirement] = Path(folder).glob("tffeed-*.whl")
        run(python, "-m", "pip", "install", "-q", requirement)
        print(f"From {origin}, on {interpreter}:", flush=True)
        run(python, "-c", TRAIN)
