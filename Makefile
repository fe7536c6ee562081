PYTHON ?= python3
PYTEST = -m pytest -q -n 2
export TF_CPP_MIN_LOG_LEVEL ?= 2

.PHONY: demo test test-slow lint test-compat bench bench-wide soak notebooks

# Makes the environment that holds the target, and installs $(1) into it.
define install
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install -q $(1)
	touch $@
endef

.venv/has-%: setup.cfg
	$(call install,-e '.[$*]')

demo: .venv/has-demo
	.venv/bin/python examples/digits.py

test: .venv/has-test
	.venv/bin/python $(PYTEST) -m "not slow"

test-slow: .venv/has-test
	.venv/bin/python $(PYTEST) -m slow

lint: .venv/has-lint
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

# The last TensorFlow with Estimator and Keras 2, with the oldest libraries that setup.cfg allows.
.venvs/tf215/ready: setup.cfg
	$(call install,-e '.[test]' tensorflow==2.15.1 'pandas==2.2.*' 'pyarrow==18.*' 'dask==2025.5.*')

.venvs/jax/ready: setup.cfg
	$(call install,-e '.[test]' jax)

test-compat: .venvs/tf215/ready .venvs/jax/ready
	TFFEED_REQUIRE_ESTIMATOR=1 .venvs/tf215/bin/python $(PYTEST)
	KERAS_BACKEND=jax .venvs/jax/bin/python $(PYTEST) tests/test_keras.py tests/test_resume.py \
		tests/test_random_layers.py tests/test_profile.py
	$(PYTHON) tests/check_install.py

bench: .venv/has-test .venv/has-peers
	.venv/bin/python -m benchmarks.jobs
	.venv/bin/python -m benchmarks main
	.venv/bin/python -m benchmarks.budgets
	.venv/bin/python -m benchmarks.images
	.venv/bin/python -m benchmarks.reading
	.venv/bin/python -m benchmarks.tables
	.venv/bin/python -m benchmarks.sequences
	.venv/bin/python -m benchmarks.mixing
	.venv/bin/python -m benchmarks.running
	.venv/bin/python -m benchmarks.features

bench-wide: .venv/has-test .venv/has-peers
	.venv/bin/python -m benchmarks wide

soak: .venv/has-test .venvs/tf215/ready .venvs/jax/ready
	.venv/bin/python -m benchmarks.soak
	.venv/bin/python -m benchmarks.kills
	.venvs/tf215/bin/python -m benchmarks.kills
	KERAS_BACKEND=jax .venvs/jax/bin/python -m benchmarks.kills

notebooks: .venv/has-test
	.venv/bin/python notebooks/refresh.py
