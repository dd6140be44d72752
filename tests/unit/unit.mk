# Each test_NAME.c is a cmocka program. The other C files here are linked into all of them.

UNIT_SOURCES := $(wildcard tests/unit/*.c)
UNIT_TESTS := $(patsubst tests/%.c,$(BUILD)/%,$(filter tests/unit/test_%,$(UNIT_SOURCES)))
UNIT_SUPPORT := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out tests/unit/test_%,$(UNIT_SOURCES)))

$(UNIT_SOURCES:%.c=$(BUILD)/obj/%.o): | $(BUILD)/packages-test.ok

$(UNIT_TESTS): $(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(UNIT_SUPPORT) $(PARTS)
	@mkdir -p $(@D)
	@echo "LD $@"
	@$(CC) $(PRODUCT_FLAGS) -o $@ $^ -lcmocka $(CLI_LIBRARIES) -Wl,--gc-sections

test-unit: $(UNIT_TESTS)
	@for test in $(UNIT_TESTS); do \
		$(FIXED_ADDRESSES) $$test > $$test.log 2>&1 || { cat $$test.log; echo "$$test failed"; exit 1; }; \
		echo "$$test: $$(grep -c '  OK ]' $$test.log) passed"; \
	done
