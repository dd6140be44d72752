# Each test_NAME.c of a component is a cmocka program. The C files here are linked into all of them.

UNIT_SOURCES := $(sort $(shell find $(COMPONENTS) -name 'test_*.c'))
UNIT_TESTS := $(UNIT_SOURCES:tests/%.c=$(BUILD)/unit/%)
UNIT_SUPPORT := $(patsubst %.c,$(BUILD)/obj/%.o,$(wildcard tests/support/*.c))

$(UNIT_SOURCES:%.c=$(BUILD)/obj/%.o) $(UNIT_SUPPORT): | $(BUILD)/packages-test.ok

# A sanitizer turns --as-needed off, and a test of the loader needs a library that is not loaded yet.
$(UNIT_TESTS): $(BUILD)/unit/%: $(BUILD)/obj/tests/%.o $(UNIT_SUPPORT) $(PARTS)
	@mkdir -p $(@D)
	@echo "LD $@"
	@$(CC) $(PRODUCT_FLAGS) -o $@ $^ -Wl,--as-needed -lcmocka $(CLI_LIBRARIES) -Wl,--gc-sections

test-unit: $(UNIT_TESTS)
	@echo $^ | xargs -n 1 -P $(CORES) sh -c \
		'$(FIXED_ADDRESSES) $$0 > $$0.log 2>&1 || { cat $$0.log; echo "$$0 failed"; exit 1; }; \
		echo "$$0: $$(grep -c "  OK ]" $$0.log) passed"'
