# Each target but gpu-check does its own setup, in .venv.
PYTHON ?= python3

IN_VENV = PATH="$(CURDIR)/.venv/bin:$$PATH" IVTS_BUILD_DIR=build/native
WITH_BASELINES = $(IN_VENV) PYTHONPATH="$(CURDIR)/build/baselines"
CXX_FILES = $(shell find csrc tests bench -name '*.h' -o -name '*.cpp' -o -name '*.cu*')

.PHONY: demo test test-baselines test-cuda-emulated lint format docs bench gpu-check native

demo: native
	$(IN_VENV) ivts demo

# The OpenMP settings keep two processes from spinning on each other's cores.
test: native
	$(IN_VENV) OMP_NUM_THREADS=1 OMP_WAIT_POLICY=passive \
		pytest --numprocesses=2 --dist=loadfile -m 'not baseline'

test-baselines: native build/baselines/installed
	$(WITH_BASELINES) OMP_NUM_THREADS=1 NUMBA_NUM_THREADS=1 pytest --numprocesses=2 -m baseline

test-cuda-emulated: native
	$(IN_VENV) pytest tests/emulated

lint: .venv/installed
	$(IN_VENV) ruff check
	$(IN_VENV) ruff format --check
	$(IN_VENV) mypy
	$(IN_VENV) clang-format --dry-run --Werror $(CXX_FILES)

format: .venv/installed
	$(IN_VENV) ruff format
	$(IN_VENV) clang-format -i $(CXX_FILES)

docs: .venv/installed
	$(IN_VENV) sphinx-build --fail-on-warning --fresh-env --quiet --conf-dir docs . build/site

# pyunicorn's other dependencies serve climate networks, and h5py has no wheel for Python 3.15.
bench: native build/baselines/installed
	$(IN_VENV) pip install --quiet accrqa igraph
	$(IN_VENV) pip install --quiet --no-deps pyunicorn
	$(WITH_BASELINES) pytest bench --report=build/bench $(ARGS)

# Uses what the GPU machine already has, and no network.
gpu-check:
	$(PYTHON) -m bench.cuda.check $(ARGS)

native: .venv/installed
	$(IN_VENV) python setup.py --quiet build_ext --inplace

# With no build isolation, later builds find the same tools and compile only what changed.
.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(IN_VENV) pip install --quiet --upgrade setuptools pybind11 cmake ninja
	$(IN_VENV) pip install --quiet --no-build-isolation --editable '.[dev,docs,onnx,timm]'
	touch $@

# The baselines need older NumPy and scikit-learn releases, so they stay out of .venv.
build/baselines/installed: .venv/installed
	$(IN_VENV) pip install --quiet --no-compile --upgrade --target $(@D) --group baselines
	touch $@
