import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
os.environ.setdefault("MPLBACKEND", "agg")

import pytest
from hypothesis import HealthCheck, settings
from support import SOURCES, TABLES, Maker

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=int(os.environ.get("TFFEED_EXAMPLES", "60")),
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=SOURCES)
def make(request, tmp_path):
    """Builds a feeder over the same arrays from each kind of source."""
    return Maker(request.param, tmp_path)


@pytest.fixture(params=TABLES)
def make_table(request, tmp_path):
    return Maker(request.param, tmp_path)
