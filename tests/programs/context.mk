LIBRARIES_THAT_ALLOCATE := $(BUILD)/programs/taker.so $(BUILD)/programs/worker.so
$(LIBRARIES_THAT_ALLOCATE): $(BUILD)/programs/%.so: tests/programs/libraries/%.c \
		$(PROGRAM_HEADERS) | $(SIM_LIBS)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(PROGRAM_FLAGS) -fPIC -shared -o $@ $< $(BUILD)/sim/libcuda.so.1

# A failing call must keep its caller's frame, for the test to find it.
$(BUILD)/programs/shortages: PROGRAM_FLAGS += -fno-inline -fno-optimize-sibling-calls

$(BUILD)/programs/hanging_nvml.so: tests/programs/libraries/hanging_nvml.c
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(CFLAGS) -fPIC -shared -Wl,-soname,libnvidia-ml.so.1 -o $@ $<

QUICK_NEEDS += $(LIBRARIES_THAT_ALLOCATE) $(BUILD)/programs/hanging_nvml.so

$(BUILD)/programs/hanging_sources.so: tests/programs/libraries/hanging_sources.c
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) -fPIC -shared -o $@ $<

QUICK_NEEDS += $(BUILD)/programs/hanging_sources.so
