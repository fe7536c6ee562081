"""python -m benchmarks [main | wide] [text that a job's name must contain ...]"""

import subprocess
import sys
from itertools import groupby

from benchmarks.race import race
from benchmarks.suites import MAIN, WIDE

SUITES = {"main": MAIN, "wide": WIDE}


def rate(rows, seconds):
    return f"{rows / seconds / 1e6:.3g}"


def run(entries):
    case = entries[0].case()
    for name, _, goal, how in entries if case.datasets else ():  # Optional peers may be absent.
        result = race(case, **how)
        rates = {way: rate(result.rows, seconds) for way, seconds in result.seconds.items()}
        ours, peer = rates.pop("tffeed"), f"{result.best_peer} {rates.pop(result.best_peer)}"
        usual = result.seconds.get(result.usual)
        usual = f"{result.usual} {usual / result.seconds['tffeed']:.3g}" if usual else ""
        others = ", ".join(f"{way} {own}" for way, own in rates.items() if way != result.usual)
        cells = name, ours, peer, f"{result.ratio:.2f}", goal, usual, others
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def main(suite="main", *filters):
    entries = [e for e in SUITES[suite] if not filters or any(text in e.name for text in filters)]
    groups = [[entry.name for entry in own] for _, own in groupby(entries, lambda e: e.case)]
    print("| job | tffeed | fastest peer | ratio | goal | the usual way, and its ratio | others |")
    print("|---|--:|---|--:|--:|---|---|")
    sys.stdout.flush()
    # A process for each set of data: generators slow down in one that has run many datasets.
    for names in groups:
        subprocess.run([sys.executable, "-m", "benchmarks", "--only", suite, *names], check=True)


if sys.argv[1:2] == ["--only"]:
    run([entry for entry in SUITES[sys.argv[2]] if entry.name in sys.argv[3:]])
else:
    main(*sys.argv[1:])
