PYTHON ?= python3
PYTHONS ?= python3.11 python3.12 python3.13
VENV ?= .venv
PACKAGE ?= --editable .
export BUILD_DIR ?= build
RUN := PATH="$(abspath $(VENV))/bin:$$PATH"
WHEEL := wheelhouse/fastgmm-*.whl

.PHONY: setup test lint demo bench docs wheel clean
.PHONY: test-checked test-builds test-clang test-emulated test-wheel test-git test-oldest

setup: $(VENV)/.built

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.built: pyproject.toml setup.py $(wildcard cython/*) | $(VENV)/bin/pip
	$(RUN) pip install --quiet $(PACKAGE)
	touch $@

# An extra's packages, without compiling the kernel again.
$(VENV)/.with-%: pyproject.toml | $(VENV)/bin/pip
	$(RUN) python scripts/requirements.py $* >$@.txt
	$(RUN) pip install --quiet --requirement $@.txt
	touch $@

test: setup $(VENV)/.with-test
	$(RUN) pytest $(ARGS)

lint: setup $(VENV)/.with-lint
	$(RUN) ruff check .
	$(RUN) ruff format --check .
	$(RUN) cython-lint cython/*.pyx cython/*.pxi
	$(RUN) mypy
	$(RUN) python scripts/check_stubs.py

demo: setup
	$(RUN) python examples/photo_colours.py

bench: setup
	sh bench/install_peers.sh $(VENV)/bin/python
	$(RUN) python -m bench $(ARGS)

docs: setup $(VENV)/.with-docs
	$(RUN) sphinx-build -W docs $(BUILD_DIR)/docs

wheel: $(VENV)/.with-wheel
	$(RUN) scripts/build_wheel.sh

test-checked: $(VENV)/.with-build $(VENV)/.with-test
	$(RUN) scripts/test_build.sh checked $(ARGS)

test-builds: test-build-no-openmp test-build-widest test-build-one-lane

test-build-%: $(VENV)/.with-build $(VENV)/.with-test setup
	$(RUN) scripts/test_build.sh $* $(ARGS)

test-clang: $(VENV)/.with-build $(VENV)/.with-test
	$(RUN) scripts/test_build.sh clang $(ARGS)

test-emulated: $(VENV)/.with-build $(VENV)/.with-test
	$(RUN) scripts/emulate.sh $(TARGETS) -- $(ARGS)

test-wheel: wheel
	scripts/test_install.sh $(WHEEL) $(PYTHONS)

test-git:
	scripts/test_install.sh "git+file://$(CURDIR)" $(PYTHON)

test-oldest: | $(VENV)/bin/pip
	$(RUN) scripts/test_oldest.sh $(ARGS)

clean:
	rm -rf build dist wheelhouse src/*.egg-info src/fastgmm/_native/*.so $(VENV)/.built
