"""tffeed beside its peers. docs/benchmarks.md has the method and the results."""

import os

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
