PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test bench clean

install: .venv/installed-test

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	@touch $@

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

demo: .venv/installed
	$(BIN)/segprob segment model=student model.n_segments=4 \
		"$$($(BIN)/python -c 'import skimage.data as d; print(d.data_dir + "/coffee.png")')"

test: .venv/installed-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses=auto --maxprocesses=4 --dist=loadgroup

bench: .venv/installed-bench
	$(BIN)/python -m scripts.bench $(PARTS)

clean:
	rm -rf .venv build dist *.egg-info .mypy_cache .pytest_cache .ruff_cache
