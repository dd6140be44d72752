# Tests for one real GPU. They use $(PYTHON) as it is, and whatever is in $(BUILD) already: a tree
# copied to a GPU machine has no timestamps to go by, and that machine may lack the headers.

.PHONY: test-gpu rehearse-gpu
test-gpu:
	@test -f $(BUILD)/libcutrace.so -a -f $(BUILD)/cutrace || $(MAKE) --no-print-directory all
	@test -f $(BUILD)/sim/libcuda.so.1 || $(MAKE) --no-print-directory sim
	@$(PYTHON) -c 'import pytest' 2>/dev/null || \
		{ echo "make test-gpu needs pytest in $(PYTHON); PYTHON=... picks another" >&2; exit 1; }
	CUTRACE_TEST_BUILD=$(BUILD) $(PYTHON) -m pytest -q tests/gpu $(PYTEST_ARGS)

# The same tests on the simulated device. This checks the tests, and says nothing of any GPU.
rehearse-gpu: all sim-torch
	$(call PYTEST,$(VENV)) tests/gpu --rehearse $(PYTEST_ARGS)

.PHONY: gpu-kit test-gpu-kit
gpu-kit: portable sim-torch
	@$(MAKE) --no-print-directory BUILD=$(PORTABLE) CC=$(PORTABLE_CC) OPTIMIZE=-O2 sim
	@tests/gpu/make-kit $(BUILD)/gpu-kit $(PORTABLE) $(PORTABLE_LIBRARIES) $(BUILD)/sim/torch

test-gpu-kit: gpu-kit $(BUILD)/packages-bootstrap.ok
	tests/gpu/bare-debian $(BUILD)/bare-debian $(BUILD)/gpu-kit $(VENV) $(SHARDS)
