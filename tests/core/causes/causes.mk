# Programs that run out of memory for a known reason. SCENES is where `make scenes` leaves traces.

CAUSES_TESTS := $(filter tests/core/causes/%,$(call tests_needing,torch))
SCENES ?= /tmp/scenes
CAUSES_NEEDS := all sim-torch $(BUILD)/programs/taker.so
SCENES_COMMAND = PYTHONPATH=tests CUTRACE_TEST_BUILD=$(BUILD) $(VENV)/bin/python -m core.causes.command

.PHONY: test-causes record-causes scenes judge-scenes
test-causes: $(CAUSES_NEEDS)
	$(call PYTEST,$(VENV)) $(CAUSES_TESTS)
scenes: $(CAUSES_NEEDS)
	@$(SCENES_COMMAND) run $(SCENES) $(ONLY)
judge-scenes: all $(VENV_READY)
	@$(SCENES_COMMAND) judge $(SCENES) $(ONLY)

record: record-causes
record-causes: $(CAUSES_NEEDS)
	@$(ANONYMOUSLY) -m core.causes.record
