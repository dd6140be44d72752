# Python stacks. `make pythons` fetches an interpreter for each row of the layout table.

export CUTRACE_TEST_CACHE := $(CACHE)

.PHONY: pythons
pythons:
	@scripts/fetch-pythons $(CACHE) $(shell cat tests/programs/python/versions.txt)

$(BUILD)/programs/python_reader.so: tests/programs/python/reader.c \
		$(filter $(addprefix $(BUILD)/obj/src/,recorder/capture/python% recorder/capture/loader% recorder/capture/libraries.o \
			recorder/capture/mode.o recorder/capture/patch.o recorder/capture/sanitizer.o recorder/capture/unrelocated.o recorder/capture/dynamic.o base/%),$(LIBRARY_OBJECTS))
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(PRODUCT_FLAGS) -shared -o $@ $^ -ldl -Wl,--gc-sections

$(BUILD)/programs/false_python: PROGRAM_FLAGS += -rdynamic

QUICK_NEEDS += $(BUILD)/programs/python_reader.so
