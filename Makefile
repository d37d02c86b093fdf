PYTHON ?= python3
# Always pip, with the pins that CI tests.
INSTALL = -m pip install --quiet --no-compile --constraint constraints.txt
# So that tox finds the Pythons that pyenv has installed, and not only the selected one.
PYENV_ROOT ?= $(HOME)/.pyenv
PYENV_PATH = $(shell printf ':%s' "$(PYENV_ROOT)"/versions/3.*/bin)

.PHONY: demo check test coverage test-gpu clean

# Train PPO on CartPole, in a new run folder, and print the score.
demo: .venv-demo/.installed
	run=runs/demo-$$(date +%Y%m%d-%H%M%S)-$$$$ && \
	.venv-demo/bin/garage-lite train ppo CartPole-v1 --out $$run && \
	.venv-demo/bin/garage-lite eval $$run

# Lint, check the types and run the quick tests.
check: .venv-tox/.installed
	.venv-tox/bin/tox run -e check $(TOX_ARGS)

# Lint and run every test. For a part: make test TOX_ARGS="-e torch -- tests/core"
test: .venv-tox/.installed
	@# setuptools would put files left from an earlier build into the wheel.
	rm -rf build
	@# pip keeps one core busy and the tests two, so the environments are installed side by side first.
	PATH="$$PATH$(PYENV_PATH)" .venv-tox/bin/tox run-parallel --parallel-no-spinner --notest $(TOX_ARGS)
	PATH="$$PATH$(PYENV_PATH)" .venv-tox/bin/tox run --skip-pkg-install $(TOX_ARGS)

# Report which lines and branches the tests miss. For a part: make coverage TOX_ARGS="-- tests/core"
COVERAGE_ENVS ?= core,torch,tf,both
coverage: export COVERAGE_FILE = $(CURDIR)/.tox/coverage/data
coverage: .venv-tox/.installed
	rm -rf .tox/coverage
	PYTEST="coverage run -m pytest" $(MAKE) test TOX_ARGS="-e $(COVERAGE_ENVS) $(TOX_ARGS)"
	.venv-tox/bin/coverage combine --quiet
	.venv-tox/bin/coverage report
	.venv-tox/bin/coverage html --directory .tox/coverage/html

# The device tests on an NVIDIA GPU, with torch. For TensorFlow: make test-gpu GPU_ENV=gpu-tf
GPU_ENV ?= gpu
test-gpu:
	@nvidia-smi -L 2>/dev/null | grep GPU || { \
		echo "make test-gpu needs an NVIDIA GPU, and nvidia-smi finds none." \
			"Without one, make test runs the same tests on a stand-in." >&2; exit 1; }
	$(MAKE) test TOX_ARGS="-e $(GPU_ENV) $(TOX_ARGS)"

clean:
	rm -rf .tox .venv-demo .venv-tox build dist

.venv-demo/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(INSTALL) --editable ".[torch]"
	touch $@

.venv-tox/.installed: constraints.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python $(INSTALL) tox coverage
	touch $@
