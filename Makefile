# With a sourced ROS 2, .venv uses its rclpy. Without one, it gets the rclpy wheels.
PYTHON ?= python3
BIN := .venv/bin
ifdef ROS_DISTRO
VENV_OPTIONS := --system-site-packages
EXTRAS := paper,dask,dev
else
EXTRAS := paper,dask,dev,ros
endif
INSTALLED := .venv/installed-$(or $(ROS_DISTRO),wheels)
BENCHMARKS := $(basename $(notdir $(shell grep -l __main__ benchmarks/*.py)))

.PHONY: demo setup test lint bench

demo: setup
	$(BIN)/vdp demo

setup: $(INSTALLED)

$(INSTALLED): setup.py setup.cfg
	$(PYTHON) -m venv $(VENV_OPTIONS) .venv
	$(BIN)/python -m pip install --quiet torch==2.13.0 --editable ".[$(EXTRAS)]"
	touch $@

test: setup
	$(BIN)/python -m pytest --numprocesses 2

lint: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: setup
	set -e; for name in $(BENCHMARKS); do $(BIN)/python -m benchmarks.$$name; done
