PYTHON ?= python3
VENV ?= .venv
TORCH_VERSION ?= 2.13.0
# An index that serves torch's CPU builds, for machines whose pip does not already see one.
TORCH_INDEX ?=

BIN := $(VENV)/bin
# Most installed modules are never imported, so each is compiled and cached on first use.
INSTALL := $(BIN)/python -m pip --quiet --disable-pip-version-check install --no-compile
unexport PYTHONDONTWRITEBYTECODE
NATIVE := $(shell find csrc -type f)

CORE_TESTS ?= tests/fuzz/test_core.py \
	tests/resampling/test_designs.py tests/resampling/test_statistics.py \
	tests/audit/test_provenance.py::test_a_token_too_common_for_the_sorting_buffer
NEON_TESTS ?= tests/fuzz/test_core.py \
	tests/runtime/test_generator.py::test_published_vectors_in_every_lane
EMULATED_TESTS ?= tests/fuzz/test_core.py \
	$(addprefix tests/logprobs/test_,product.py head.py plan.py)
FUZZ_SECONDS ?= 20

# pytest on the core in build/$(1), with GCC's runtime for that sanitizer. A report ends the run.
sanitized = SURESCORE_TEST_CORE=build/$(1) OMP_NUM_THREADS=1 SURESCORE_NUM_THREADS=3 \
	LD_PRELOAD="$$($(CXX) -print-file-name=lib$(1).so) $$($(CXX) -print-file-name=libstdc++.so)" \
	ASAN_OPTIONS=detect_leaks=0 UBSAN_OPTIONS=print_stacktrace=1 \
	TSAN_OPTIONS=halt_on_error=1:ignore_noninstrumented_modules=1 $(BIN)/pytest -q --capture=sys

.PHONY: demo test pytest docs sanitize sanitize-threads fuzz neon emulate lint format bench gpu-bundle gpu-check install clean

demo: install
	$(BIN)/python examples/demo.py

# The sanitized core builds while pip installs, and then the checks run side by side.
test:
	$(MAKE) -j3 pytest lint sanitize docs

pytest: $(VENV)/.tools
	OMP_NUM_THREADS=1 SURESCORE_NUM_THREADS=2 $(BIN)/pytest -q -n 2 --dist loadfile --no-loadscope-reorder
	$(INSTALL) --no-deps --upgrade --target build/older-trl 'trl==1.17.*'
	OMP_NUM_THREADS=1 PYTHONPATH=build/older-trl $(BIN)/pytest -q tests/training/test_trainers.py -k 'test_trl and not SFT'

# A broken link is a warning, and any warning is an error.
docs: $(VENV)/.tools
	$(BIN)/sphinx-build -q -E -W -c docs . build/site

sanitize: $(VENV)/.tools build/asan/.built
	$(call sanitized,asan) $(CORE_TESTS)

sanitize-threads: $(VENV)/.tools build/tsan/.built
	$(call sanitized,tsan) tests/hardening/test_concurrency.py tests/fuzz/test_core.py -k "not fork"

fuzz: $(VENV)/.tools build/asan/.built
	FUZZ_SECONDS=$(FUZZ_SECONDS) $(BIN)/pytest -q tests/fuzz/test_readers.py
	FUZZ_SECONDS=$(FUZZ_SECONDS) $(call sanitized,asan) tests/fuzz -k "test_core or ngram"

neon: $(VENV)/.build
	PATH="$(abspath $(BIN)):$$PATH" tests/hardening/neon.sh $(NEON_TESTS)

emulate: $(VENV)/.tools build/emulated/.built
	SURESCORE_TEST_CORE=build/emulated $(BIN)/pytest -q $(EMULATED_TESTS) -k "not (triton or plain)"

lint: $(VENV)/.tools
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(NATIVE)
	$(BIN)/lint-imports
	$(BIN)/mypy

format: $(VENV)/.tools
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .
	$(BIN)/clang-format -i $(NATIVE)

bench: $(VENV)/.peers
	$(BIN)/python -m benchmarks

# These two use the machine's own Python, since a GPU machine may have no network to set up .venv.
gpu-bundle:
	$(PYTHON) -m benchmarks.gpu_check bundle

gpu-check:
	$(PYTHON) -m benchmarks.gpu_check $(PARTS)

install: $(VENV)/.surescore

clean:
	rm -rf $(VENV) build demo-output

build/asan/.built: CMAKE_OPTIONS = -DSURESCORE_SANITIZE=address,undefined
build/tsan/.built: CMAKE_OPTIONS = -DSURESCORE_SANITIZE=thread
build/emulated/.built: CMAKE_OPTIONS = -DCMAKE_CXX_FLAGS=-O1 \
	-DSURESCORE_EMULATE=$(abspath tests/hardening/avx512_model.h)
build/%/.built: $(VENV)/.build CMakeLists.txt $(NATIVE)
	PATH="$(abspath $(BIN)):$$PATH" cmake -S . -B $(@D) -G Ninja --log-level=WARNING \
		-DCMAKE_BUILD_TYPE=None $(CMAKE_OPTIONS) \
		-DPython_EXECUTABLE="$(abspath $(BIN))/python" \
		-Dpybind11_DIR="$$($(BIN)/python -m pybind11 --cmakedir)"
	MAKEFLAGS= nice $(BIN)/ninja -C $(@D) --quiet
	touch $@

$(VENV)/.build: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) "pip>=25.1"
	$(INSTALL) --group build
	touch $@

$(VENV)/.torch: | $(VENV)/.build
	@if nvidia-smi -L >/dev/null 2>&1 || [ "$$(uname)" != Linux ]; then \
		$(INSTALL) "torch==$(TORCH_VERSION)"; \
	elif ! $(INSTALL) "torch==$(TORCH_VERSION)+cpu" \
			$(if $(TORCH_INDEX),--extra-index-url "$(TORCH_INDEX)"); then \
		echo "pip sees no CPU build of torch (set TORCH_INDEX); installing the full build."; \
		$(INSTALL) "torch==$(TORCH_VERSION)"; \
	fi
	touch $@

$(VENV)/.surescore: $(VENV)/.build $(VENV)/.torch CMakeLists.txt $(NATIVE)
	$(INSTALL) --no-build-isolation --editable ".[hf]" \
		-Cbuild-dir=build/core -Ccmake.define.SURESCORE_WERROR=ON
	touch $@

$(VENV)/.tools: pyproject.toml | install
	$(INSTALL) --group lint --group test --group docs
	touch $@

$(VENV)/.peers: pyproject.toml | $(VENV)/.tools
	$(INSTALL) --group bench
	touch $@
