# Python stacks. `make pythons` fetches an interpreter for each row of the layout table.

export CUTRACE_TEST_CACHE := $(CACHE)

.PHONY: pythons
pythons:
	@scripts/fetch-pythons $(CACHE) $(shell cat tests/programs/python/versions.txt)

$(BUILD)/programs/python_reader.so: tests/programs/python/reader.c \
		$(call objects,recorder/python recorder/loader base)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(PRODUCT_FLAGS) -shared -o $@ $^ -ldl -Wl,--gc-sections

$(BUILD)/programs/python_profiler.so: tests/programs/python/profiler.c
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(CFLAGS) -fPIC -shared -o $@ $<

$(BUILD)/programs/false_python: PROGRAM_FLAGS += -rdynamic

QUICK_NEEDS += $(BUILD)/programs/python_reader.so $(BUILD)/programs/python_profiler.so
