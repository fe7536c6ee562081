"""What a source or a machine cannot do is refused at the call, with the way out."""

from tffeed.feeders.recipe import Recipe
from tffeed.machine import memory
from tffeed.options import UNSHARED_SEED, DrawnSeed


def check_options(recipe: Recipe) -> None:
    """The checks that need none of the data."""
    options, data = recipe.options, recipe.data
    for name in ("balance", "bucket"):
        if getattr(options, name) and (data.is_stream or data.is_chunked):
            raise ValueError(
                f"{name} picks rows from anywhere, but this source is read in sequence or in "
                f"chunks. Use feeder.cache().with_options({name}=True)."
            )
    drawn = isinstance(options.seed, DrawnSeed)
    if drawn and recipe.shard.workers > 1 and (options.shuffle or recipe.part is not None):
        raise ValueError(UNSHARED_SEED)
    if not data.is_stream:
        return
    if options.counts_classes:
        raise ValueError(
            'class_weight="balanced" must count the labels before the first batch, which a stream '
            "cannot do. Pass the weights, or set it with with_options on feeder.cache()."
        )
    if options.batch_size is None and (options.shuffle or options.last_batch != "keep"):
        raise ValueError(
            "With batch_size=None the stream's own batches are passed on, so shuffle and "
            "last_batch have nothing to act on. Pass chunked=True and a batch_size."
        )
    if options.last_batch == "roll_over":
        check_resumable(recipe, "roll_over")
    if recipe.shard.workers > 1:
        check_resumable(recipe, "shard")


def check_resumable(recipe: Recipe, name: str) -> None:
    if recipe.data.is_one_shot:
        raise ValueError(
            f"{name} needs a source that can be read again, but this is a one-shot iterator. "
            "Pass a function that returns it, with n_samples, or use feeder.cache()."
        )
    if recipe.data.is_stream and not (recipe.n_items and recipe.batch_size):
        raise ValueError(
            f"{name} needs to know the steps in an epoch. Give the stream n_samples and a "
            "batch_size, or use feeder.cache()."
        )


def check_table(recipe: Recipe, name: str) -> None:
    if recipe.data.is_stream:
        raise ValueError(
            f"{name} picks rows by position, which a stream cannot do. Use feeder.cache()."
        )


def check_fits(rows: int, row_bytes: int, fix: str) -> None:
    if rows * row_bytes > memory() // 2:
        raise ValueError(
            f"A batch of {rows:,} rows would take {rows * row_bytes / 2**30:,.1f} GiB. The limit "
            f"is half of this machine's memory, {memory() / 2**31:,.1f} GiB. {fix}"
        )
