# Each test_NAME.c is a cmocka program. The other C files here are linked into all of them.

UNIT_SOURCES := $(wildcard tests/unit/*.c)
UNIT_TESTS := $(patsubst tests/%.c,$(BUILD)/%,$(filter tests/unit/test_%,$(UNIT_SOURCES)))
UNIT_SUPPORT := $(patsubst %.c,$(BUILD)/obj/%.o,$(filter-out tests/unit/test_%,$(UNIT_SOURCES)))

$(UNIT_SOURCES:%.c=$(BUILD)/obj/%.o): | $(BUILD)/packages-test.ok

$(UNIT_TESTS): $(BUILD)/unit/%: $(BUILD)/obj/tests/unit/%.o $(UNIT_SUPPORT) $(LOAD_OBJECTS) \
		$(BUILD)/obj/src/formats/json.o $(BUILD)/obj/src/formats/causes_json.o
	@mkdir -p $(@D)
	@echo "LD $@"
	@$(CC) $(PRODUCT_FLAGS) -o $@ $^ -lcmocka -l:libzstd.a -l:libjansson.a $(LIBARCHIVE) -ldl \
		-Wl,--gc-sections

$(BUILD)/unit/test_queue: $(BUILD)/obj/src/record/queue.o
$(BUILD)/unit/test_tail_writer: $(addprefix $(BUILD)/obj/src/record/,queue.o tail_writer.o)
$(BUILD)/unit/test_known_stacks: $(BUILD)/obj/src/record/known_stacks.o
$(BUILD)/unit/test_modules: $(addprefix $(BUILD)/obj/src/capture/,modules.o proc_file.o)
$(BUILD)/unit/test_modules $(BUILD)/unit/test_libraries: \
	$(addprefix $(BUILD)/obj/src/,capture/libraries.o capture/loader_locks.o symbols/dynamic.o) \
	$(addprefix $(BUILD)/obj/src/capture/,patch.o mode.o sanitizer.o unrelocated.o)

test-unit: $(UNIT_TESTS)
	@for test in $(UNIT_TESTS); do \
		$(FIXED_ADDRESSES) $$test > $$test.log 2>&1 || { cat $$test.log; echo "$$test failed"; exit 1; }; \
		echo "$$test: $$(grep -c '  OK ]' $$test.log) passed"; \
	done
