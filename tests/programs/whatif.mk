# Asks for the report's advice with any budget, which the CLI cannot.
QUICK_NEEDS += $(BUILD)/programs/advice

$(BUILD)/programs/advice: tests/programs/c/advice.c $(PARTS)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(PRODUCT_FLAGS) $(LDFLAGS) -o $@ $^ $(CLI_LIBRARIES) -lz -Wl,--gc-sections

$(BUILD)/programs/placement: tests/programs/c/placement.c $(call objects,base) \
		$(BUILD)/obj/src/tools/replay/placement.o
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(PRODUCT_FLAGS) $(LDFLAGS) -o $@ $^ -Wl,--gc-sections

# The tests that `make test-quick` runs on recordings, on PyTorch itself and with every seed.
.PHONY: test-whatif record-whatif
test-whatif: all sim-torch $(BUILD)/programs/advice
	@CUTRACE_TEST_WHATIF=live $(call PYTEST,$(VENV)) $(addprefix tests/tools/whatif/,test_scenes.py test_workloads.py)
test: $(if $(CUTRACE_TEST_LONG),test-whatif)

record: record-whatif
record-whatif: all sim-torch $(BUILD)/programs/advice
	@$(ANONYMOUSLY) -m tools.whatif.record
