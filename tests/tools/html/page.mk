# The HTML page in Chromium. `make bench-page` measures it; see docs/contributing/page.md.

PAGE_NEEDS := all sim $(BUILD)/page/churn $(BUILD)/page/sized $(BENCH)/libc10.so \
	$(BUILD)/packages-page.ok $(TOOLS)/ready
TORCH_NEEDS += $(BUILD)/packages-page.ok
QUICK_NEEDS += $(BUILD)/page/sized

$(BUILD)/page/churn: tests/tools/html/programs/churn.c $(BENCH)/libc10.so | $(SIM_LIBS)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(CFLAGS) -Itests/sim -o $@ $^ $(BUILD)/sim/libcuda.so.1 '-Wl,-rpath,$$ORIGIN/../bench'

$(BUILD)/page/sized: tests/tools/html/programs/sized.c $(filter-out %/cli/main.o,$(CLI_OBJECTS))
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(PRODUCT_FLAGS) $(LDFLAGS) -o $@ $^ $(CLI_LIBRARIES) -Wl,--gc-sections

.PHONY: test-page bench-page
test-page: $(PAGE_NEEDS)
	@$(call pytest_on,$(CORES),$(TOOLS)) $(call tests_needing,chromium)
bench-page: $(PAGE_NEEDS) $(BENCH)/synthetic
	PYTHONPATH=tests CUTRACE_TEST_BUILD=$(BUILD) $(TOOLS)/bin/python tests/tools/html/bench.py
