# The fuzzer of the snapshot reader starts from the fixtures.
fuzz-pickle test-fuzz-pickle: $(BUILD)/fuzz/pickle-seeds.ok
$(BUILD)/fuzz/pickle-seeds.ok: $(BUILD)/fuzz/seeds.ok $(wildcard tests/fixtures/snapshots/*.pickle)
	@cp $(filter %.pickle,$^) $(BUILD)/fuzz/seeds/pickle/ && touch $@

# The exports are read by their real consumers, which have an environment of their own.
CONSUMERS := $(call venv_for,export)
$(CONSUMERS)/ready: | $(BUILD)/packages-test.ok
	@scripts/make-venv $(CONSUMERS) tests/requirements-export.txt

.PHONY: test-export
test-export: all sim $(addprefix $(BUILD)/programs/,marks sequence) $(BUILD)/bench/synthetic \
		$(CONSUMERS)/ready
	$(call PYTEST,$(CONSUMERS)) $(call tests_needing,consumers)
