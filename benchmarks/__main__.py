"""python -m benchmarks [main | wide] [text that a job's name must contain ...]"""

import sys

from benchmarks.race import race
from benchmarks.suites import MAIN, WIDE


def rate(rows, seconds):
    return f"{rows / seconds / 1e6:.3g}"


def main(suite="main", *filters):
    print("| job | tffeed | fastest peer | ratio | goal | others |\n|---|--:|---|--:|--:|---|")
    made = None, None
    for name, make, goal, how in {"main": MAIN, "wide": WIDE}[suite]:
        if filters and not any(text in name for text in filters):
            continue
        if made[0] is not make:
            made = None  # Free the last job's data first.
            made = make, make()
        if not made[1].datasets:
            continue  # Its peers are optional, and not installed.
        result = race(made[1], **how)
        rates = {way: rate(result.rows, seconds) for way, seconds in result.seconds.items()}
        ours, peer = rates.pop("tffeed"), f"{result.best_peer} {rates.pop(result.best_peer)}"
        others = ", ".join(f"{way} {own}" for way, own in rates.items())
        print(f"| {name} | {ours} | {peer} | {result.ratio:.2f} | {goal} | {others} |", flush=True)


main(*sys.argv[1:])
