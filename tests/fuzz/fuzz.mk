# Each fuzz_NAME.c is a libFuzzer target under ASan and UBSan. It starts from the inputs that
# make_seeds writes for it and those in tests/fuzz/seeds/NAME, where one that found a fault goes too.
# `make test-fuzz` is a short seeded run, and `make fuzz` gives each target FUZZ_SECONDS.

FUZZ := $(BUILD)/fuzz
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_RUNS ?= 1500
FUZZ_SECONDS ?= 3600
FUZZ_CC = clang-14 -std=c11 -D_GNU_SOURCE -O1 -gline-tables-only -Isrc -Iinclude -pthread \
	-DCUTRACE_CHECKED -fsanitize=address,undefined -fno-sanitize-recover=all

# What the input reaches is built again with the checks; the rest of the CLI only has to link.
FUZZ_CHECKED := $(CORE_OBJECTS) $(call objects,tools/pickle tools/input tools/report tools/bundle \
	tools/export tools/html)
FUZZ_OBJECTS := $(FUZZ_CHECKED:$(BUILD)/obj/%=$(FUZZ)/obj/%) $(FUZZ)/obj/tests/fuzz/exercise.o \
	$(filter-out $(FUZZ_CHECKED) %/cli/main.o,$(CLI_OBJECTS))

.PRECIOUS: $(BUILD)/packages-%.ok
$(FUZZ)/obj/%.o: %.c tests/fuzz/fuzz.mk | $(BUILD)/packages-build.ok $(BUILD)/packages-fuzz.ok
	@mkdir -p $(@D)
	@echo "CC $< (to fuzz)"
	@$(FUZZ_CC) -fsanitize=fuzzer-no-link -ffunction-sections -fdata-sections -MMD -MP -c -o $@ $<

$(FUZZ_NAMES:%=$(FUZZ)/fuzz_%): $(FUZZ)/%: $(FUZZ)/obj/tests/fuzz/%.o $(FUZZ_OBJECTS)
	@echo "LD $@"
	@$(FUZZ_CC) -fsanitize=fuzzer -o $@ $^ $(CLI_LIBRARIES) -Wl,--gc-sections

$(FUZZ)/make_seeds: $(BUILD)/obj/tests/fuzz/make_seeds.o $(UNIT_SUPPORT) $(PARTS)
	@mkdir -p $(@D)
	@$(CC) $(PRODUCT_FLAGS) -o $@ $^ -lcmocka $(CLI_LIBRARIES) -Wl,--gc-sections
$(BUILD)/obj/tests/fuzz/make_seeds.o: | $(BUILD)/packages-test.ok

$(FUZZ)/seeds.ok: $(FUZZ)/make_seeds
	@rm -rf $(FUZZ)/seeds && mkdir -p $(FUZZ_NAMES:%=$(FUZZ)/seeds/%)
	@gzip -dc tests/fixtures/format-1/torch-oom.cutrace.gz > $(FUZZ)/torch-oom.cutrace
	@cp tests/fixtures/format-1/torch-oom.cutrace.gz $(FUZZ)/seeds/bundle
	@gzip -dc tests/fixtures/format-2/torch-facts.cutrace.gz > $(FUZZ)/torch-facts.cutrace
	@$< $(FUZZ)/seeds $(FUZZ)/torch-oom.cutrace $(FUZZ)/torch-facts.cutrace && touch $@

# fuzz_run NAME, CORPUS, OPTIONS. What libFuzzer finds new goes in CORPUS.
fuzz_run = mkdir -p $(2) $(FUZZ)/seeds/$(1) && $(FIXED_ADDRESSES) $(FUZZ)/fuzz_$(1) $(3) \
	-timeout=600 -close_fd_mask=2 -entropic_scale_per_exec_time=1 \
	-artifact_prefix=$(FUZZ)/$(1)- $(2) $(FUZZ)/seeds/$(1) $(wildcard tests/fuzz/seeds/$(1))

.PHONY: fuzz test-fuzz $(FUZZ_NAMES:%=fuzz-%) $(FUZZ_NAMES:%=test-fuzz-%)
fuzz: $(FUZZ_NAMES:%=fuzz-%)
$(FUZZ_NAMES:%=fuzz-%): fuzz-%: $(FUZZ)/fuzz_% $(FUZZ)/seeds.ok
	$(call fuzz_run,$*,$(FUZZ)/corpus/$*,-max_total_time=$(FUZZ_SECONDS) -print_final_stats=1)

test-fuzz: $(FUZZ_NAMES:%=test-fuzz-%)
$(FUZZ_NAMES:%=test-fuzz-%): test-fuzz-%: $(FUZZ)/fuzz_% $(FUZZ)/seeds.ok
	@rm -rf $(FUZZ)/quick/$*
	@{ $(call fuzz_run,$*,$(FUZZ)/quick/$*,-seed=1 -runs=$(FUZZ_RUNS)); } > $<.log 2>&1 || \
		{ tail -n 80 $<.log; exit 1; }
	@echo "$<: $$(tail -n 1 $<.log)"

-include $(shell find $(FUZZ)/obj -name '*.d' 2>/dev/null)
