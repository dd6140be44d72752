# Demos, tests and checks. Included by the top Makefile.

venv_for = $(CACHE)/$(1)-$(shell (cat tests/requirements-$(1).txt; echo $(PYTHON)) | cksum | cut -d' ' -f1)
TOOLS := $(call venv_for,tools)
VENV := $(call venv_for,torch)
VENV_READY := $(VENV)/ready

# A test file that needs more than the tools' environment says so in its name: test_NAME_torch.py.
COMPONENTS := $(addprefix tests/,base trace core recorder tools cli sim)
PYTHON_TESTS := $(sort $(wildcard tests/test_*.py) $(shell find $(COMPONENTS) -name 'test_*.py'))
tests_needing = $(filter %_$(1).py,$(PYTHON_TESTS))
QUICK_TESTS := $(filter-out %_torch.py %_chromium.py %_consumers.py,$(PYTHON_TESTS))

# A test's program links these, and takes from them only what it does not define itself.
PARTS := $(BUILD)/tools.a $(BUILD)/recorder.a $(BUILD)/core.a
$(BUILD)/tools.a: $(call objects,tools)
$(BUILD)/recorder.a: $(filter-out $(call objects,recorder/hooks),$(call objects,recorder))
$(BUILD)/core.a: $(CORE_OBJECTS)
$(PARTS):
	@rm -f $@ && $(AR) crsT $@ $^

include tests/sim/sim.mk
$(SIM_LIBS): | $(BUILD)/packages-build.ok

$(TOOLS)/ready: | $(BUILD)/packages-test.ok
	@scripts/make-venv $(TOOLS) tests/requirements-tools.txt
$(VENV_READY): | $(BUILD)/packages-test.ok
	@scripts/make-venv $(VENV) tests/requirements-torch.txt

.PHONY: demo demo-torch
demo: all sim $(BUILD)/demo
	@scripts/demo $(BUILD) c
demo-torch: all sim-torch
	@scripts/demo $(BUILD) torch $(VENV)

# It needs only the driver, so one binary serves a real GPU and the simulated one.
$(BUILD)/demo: tests/demo.c $(SIM_LIBS)
	$(CC) $(CFLAGS) -Itests/sim -o $@ $< $(BUILD)/sim/libcuda.so.1

# Each of these adds what its tests need built to QUICK_NEEDS, TORCH_NEEDS or PAGE_NEEDS.
include $(addprefix tests/,support/unit.mk programs/programs.mk tools/export/export.mk gpu/gpu.mk)
include tests/tools/fit/accuracy.mk tests/recorder/notebooks.mk tests/cli/examples.mk
include $(addprefix tests/,recorded/recorded.mk launchers/launchers.mk bench/bench.mk core/causes/causes.mk)
-include $(addprefix tests/,matrix/matrix.mk tools/html/page.mk fuzz/fuzz.mk packaging/packaging.mk)

PYTEST = CUTRACE_TEST_BUILD=$(BUILD) CUSIM_BUILD=$(abspath $(BUILD)) $(1)/bin/python -m pytest -q

CORES := $(shell nproc)

# pytest_on WORKERS, VENV. A file stays on one worker, since its tests share runs. A worker with
# PyTorch can take 2 GB, so there are at most eight.
pytest_on = $(call PYTEST,$(2)) --dist loadfile --maxprocesses 8 -n $(1)

.PHONY: test test-quick test-torch test-long test-unit lint format
# The first three suites use every core by themselves, and the others run side by side.
test:
	@$(MAKE) --no-print-directory -j$(CORES) all sim-torch $(UNIT_TESTS) $(QUICK_NEEDS) \
		$(TORCH_NEEDS) $(PAGE_NEEDS) $(PACKAGING_NEEDS)
	@$(MAKE) --no-print-directory -j1 test-quick test-torch test-page
	@$(MAKE) --no-print-directory -j$(CORES) --output-sync=target test-causes test-install \
		test-export test-fuzz

# Many of these wait for a timer, which leaves a core free for one more worker.
test-quick: all sim test-unit $(QUICK_NEEDS) $(TOOLS)/ready
	@$(call pytest_on,$$(($(CORES) + 1)),$(TOOLS)) $(QUICK_TESTS)
test-torch: all sim-torch $(TORCH_NEEDS)
	@$(call pytest_on,$(CORES),$(VENV)) $(filter-out $(CAUSES_TESTS),$(call tests_needing,torch))
test-long:
	@CUTRACE_TEST_LONG=1 $(MAKE) --no-print-directory lint test test-launchers test-packages

lint: $(TOOLS)/ready $(BUILD)/packages-build.ok $(BUILD)/packages-lint.ok
	@scripts/lint $(TOOLS)
format: $(TOOLS)/ready $(BUILD)/packages-lint.ok
	@scripts/lint $(TOOLS) --fix
