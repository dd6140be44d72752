# Python stacks. `make pythons` fetches an interpreter for each row of the layout table.

export CUTRACE_TEST_CACHE := $(CACHE)

.PHONY: pythons
pythons:
	@scripts/fetch-pythons $(CACHE) $(shell cat tests/scenarios/python/versions.txt)

$(BUILD)/programs/python_reader.so: tests/scenarios/python/reader.c \
		$(filter $(addprefix $(BUILD)/obj/src/,capture/python% capture/loader% capture/libraries.o \
			capture/mode.o capture/patch.o capture/sanitizer.o capture/unrelocated.o symbols/dynamic.o base/%),$(LIBRARY_OBJECTS))
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(PRODUCT_FLAGS) -shared -o $@ $^ -ldl -Wl,--gc-sections

$(BUILD)/programs/false_python: PROGRAM_FLAGS += -rdynamic

QUICK_NEEDS += $(BUILD)/programs/python_reader.so
