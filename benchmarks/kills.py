"""Stop short fits at every step, and check that each ends as an unbroken one does, bit for bit.

python -m benchmarks.kills [kept | killed]

"kept" resumes every case from a copy of what each step leaves on disk. "killed" sends SIGKILL to
a process after each step, and within each backup; the next process goes on from what it left.
All fits run in forks, made after TensorFlow is imported but before it starts its threads.
"""

import logging
import multiprocessing
import shutil
import signal
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import keras

from tests.resuming import CASES, Steps, fit, fit_and_die, network

FORK = multiprocessing.get_context("fork")
KILLED = ["plain", "all, endless"]


def in_fork(job, *arguments):
    with ProcessPoolExecutor(1, FORK) as pool:
        return pool.submit(job, *arguments).result()


def finished(folder, case, steps=None, model=None):
    weights, logs = fit(folder, case, steps := steps or Steps(), model=model)
    return ([weight.tobytes() for weight in weights], logs), steps.seen


def from_each_copy(folder, case):
    model = network(CASES[case].get("at_once", 1))
    keep = Steps(lambda count: shutil.copytree(folder / "backup", folder / str(count)))
    expected, places = finished(folder / "backup", case, keep, model)
    good = 0
    for count, (epoch, _) in enumerate(places, 1):
        result, rest = finished(folder / str(count), case, model=model)
        ends_epoch = count == len(places) or places[count][0] != epoch  # Its backup comes later.
        good += result == expected and rest == places[count - ends_epoch :]
    return good, len(places)


def kept(folder):
    for case in CASES:
        good, total = in_fork(from_each_copy, folder / case, case)
        print(f"{case}: {good} of {total} resumes end alike", flush=True)
        yield good == total


def killed(folder):
    for case in KILLED:
        expected, places = in_fork(finished, folder, case)
        for writing, when in enumerate(["after each step", "within each backup"]):
            deaths = 0
            for place in places:
                process = FORK.Process(target=fit_and_die, args=(folder, case, place, writing))
                process.start()
                process.join()
                deaths += process.exitcode == -signal.SIGKILL
            result, rest = in_fork(finished, folder, case)
            good = result == expected and deaths == len(places) and rest == places[-1:]
            print(
                f"{case}, killed {when}, {deaths} times: {'alike' if good else 'WRONG'}", flush=True
            )
            yield good


if __name__ == "__main__":
    logging.getLogger("tensorflow").setLevel(logging.ERROR)
    print(f"Keras {keras.__version__} on {keras.backend.backend()}", flush=True)
    jobs = [{"kept": kept, "killed": killed}[name] for name in sys.argv[1:] or ("kept", "killed")]
    with tempfile.TemporaryDirectory() as top:
        verdicts = [verdict for job in jobs for verdict in job(Path(top) / job.__name__)]
    sys.exit(not all(verdicts))
