"""Which job is run through which interface, and the ratio that it aims for."""

from functools import partial
from itertools import product
from typing import NamedTuple

from benchmarks import cases
from benchmarks.race import cheap_hook, heavy_hook

M = 1_000_000


class Entry(NamedTuple):
    name: str
    case: partial
    goal: float
    how: dict = {}  # noqa: RUF012


def arrays(*arguments, **options):
    return partial(cases.arrays, *arguments, **options)


def images(n, *shape, batch_size=128, usual=False):
    return arrays(n, shape, batch_size, "u1", usual=usual)


MAIN = [
    Entry("32 floats, batch 32", arrays(300_000, (32,), 32, usual=True), 2),
    Entry("16 floats, batch 128", arrays(M, (16,), 128), 2),
    Entry("64 floats, batch 512", arrays(2 * M, (64,), 512), 2),
    Entry("32 floats, batch 2048", arrays(4 * M, (32,), 2048), 2),
    Entry("28×28 images", images(200_000, 28, 28, usual=True), 1.5),
    Entry("32×32×3 images", images(150_000, 32, 32, 3), 1.5),
    Entry("224×224×3 images", images(8000, 224, 224, 3, batch_size=64), 1),
    Entry("memmap", partial(cases.on_disk, M // 2), 2),
    Entry("fit, small MLP", arrays(50_000, (32,), 32), 1, {"interface": "fit"}),
    Entry("fit, small CNN", arrays(3000, (32, 32, 3), 64), 1, {"interface": "fit"}),
    Entry("Python loop over the dataset", arrays(150_000, (32,), 32), 1, {"interface": "loop"}),
    Entry("heavy hook", images(8000, 32, 32, 3, batch_size=64), 1, {"hook": heavy_hook}),
    Entry(
        "a user's map after ours",
        images(8000, 32, 32, 3, batch_size=64),
        1,
        {"appended": heavy_hook},
    ),
    Entry("frame of 40 columns, by column", partial(cases.columns, M), 2.5),
    Entry("text, all distinct", partial(cases.distinct_text, M, 20), 1),
    Entry("frame as a matrix, batch 32", partial(cases.matrix, M, 32, 32), 2),
    Entry("frame as a matrix, batch 256", partial(cases.matrix, M, 32, 256), 2),
    Entry("frame of 1.2 million × 45, batch 300", partial(cases.matrix, 1_200_000, 45, 300), 2),
    Entry("long text", partial(cases.distinct_text, 60_000, 2000), 1),
    Entry("stream of array rows", partial(cases.stream, M // 2), 4),
    Entry("a short stream: 20,000 rows", partial(cases.stream, 20_000, usual=True), 3.5),
    Entry("stream of dicts of 20", partial(cases.stream, 100_000, dicts=True), 1.5),
    Entry("one-shot stream", partial(cases.stream, 400_000, one_shot=True), 1),
    Entry("Parquet, 33 columns", partial(cases.parquet, 3 * M), 4),
    Entry("compressed HDF5", partial(cases.stored, 200_000), 2),
    Entry("cache", partial(cases.on_disk, M // 2, cached=True), 2),
    Entry("windows", partial(cases.windows, 50_000), 2.5),
    Entry("padded rows", partial(cases.padded, 100_000), 3),
    Entry("bucketed rows", partial(cases.padded, 60_000, bucket=True), 3),
    Entry("a split part", partial(cases.split_part), 0.8),
]


def shapes(share=1.0):
    def n(rows):
        return int(rows * share)

    return {
        "1 column": arrays(n(M), (1,), 256),
        "2,000 columns": arrays(n(30_000), (2000,), 128),
        "2,000 columns in a frame": partial(cases.matrix, n(20_000), 2000, 128),
        "batch 1": arrays(n(3000), (20,), 1),
        "batch 65,536": arrays(n(4 * M), (20,), 65_536),
        "float64": arrays(n(M // 2), (50,), 200, "f8"),
        "Fortran order": arrays(n(M // 2), (50,), 200, layout="F"),
        "long text": partial(cases.distinct_text, n(60_000), 2000),
        "sparse rows": partial(cases.sparse, n(60_000)),
    }


def sources(n, batch_size=200, partitions=8):
    return {
        "arrays": arrays(n, (24,), batch_size, usual=n < 1000),
        "memmap": partial(cases.on_disk, n, batch_size),
        "frame": partial(cases.columns, n, batch_size),
        "stream": partial(cases.stream, n, batch_size),
        "Parquet": partial(cases.parquet, n, partitions, batch_size),
        "HDF5": partial(cases.stored, n, "hdf5", 2000, batch_size),
        "Zarr": partial(cases.stored, n, "zarr", 2000, batch_size),
    }


SMALL = {
    f"150 rows, {name}": partial(cases.from_scratch, case)
    for name, case in sources(150, 32, partitions=1).items()
}
MODES = ("train", "predict")


def _entries(jobs, interfaces, hooks):
    # Plain batches go first: once a peer has used from_generator, TensorFlow slows NumPy's loops.
    for (name, case), hook, interface, mode in product(jobs.items(), hooks, interfaces, MODES):
        title = f"{name}: {interface}, {mode}{', hook' if hook else ''}"
        yield Entry(title, case, 2, {"interface": interface, "mode": mode, "hook": hook})


HOOKS = (None, cheap_hook)
WIDE = [
    *_entries(sources(200_000), ("batches", "dataset"), HOOKS),
    *_entries(sources(40_000), ("fit",), HOOKS),
    *_entries(shapes(), ("batches", "dataset"), HOOKS),
    *_entries(shapes(0.1), ("fit",), HOOKS),
    Entry("50,000 classes: dataset, train", partial(cases.many_classes), 2),
    *_entries(SMALL, ("batches", "first batch", "fit"), HOOKS),
    Entry("Grain and Hugging Face: dataset, train", partial(cases.other_libraries), 2),
]
