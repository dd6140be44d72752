# The ways to install, and the C scenarios on the oldest glibc and on aarch64.

PACKAGING := tests/packaging
PACKAGING_NEEDS := all sim-torch $(BUILD)/demo $(MANUAL) $(TOOLS)/ready
export CUTRACE_TEST_TORCH := $(VENV)

.PHONY: test-install test-packages test-old-glibc test-aarch64 test-fresh-debian c-scenarios
test-install: $(PACKAGING_NEEDS)
	$(call PYTEST,$(TOOLS)) $(PACKAGING) --ignore $(PACKAGING)/test_portable.py

# The sub-makes are in the recipe, so that they do not build the same files at once.
test-packages: $(PACKAGING_NEEDS) $(BUILD)/others/bystander-musl $(BUILD)/packages-emulator.ok
	@for arch in x86_64 aarch64; do \
		$(MAKE) --no-print-directory ARCH=$$arch dist old-glibc-demo || exit; \
	done
	$(call PYTEST,$(TOOLS)) $(PACKAGING)/test_portable.py
	@$(MAKE) --no-print-directory test-old-glibc test-aarch64

# The demo and its device, for a root that has nothing but glibc 2.17.
.PHONY: old-glibc-demo
old-glibc-demo: portable
	@$(MAKE) --no-print-directory BUILD=$(PORTABLE) CC=$(PORTABLE_CC) OPTIMIZE='-O2 -DSPARE_MIB=1024' \
		$(PORTABLE)/demo

# Each of these builds only the scenarios' programs. They run under the recorder of the packages,
# and this machine's CLI reads their traces.
C_SCENARIOS := $(patsubst %,tests/recorder/test_%.py,call_sequences dlsym \
	failed_allocation native_stacks other_preloads runtime_linking safety_disk safety_endings \
	safety_forks safety_limits safety_loader safety_settings safety_threads) \
	tests/core/test_accounting.py
C_SCENARIOS_NEED := $(filter $(BUILD)/programs/% $(BUILD)/routes/% safety-programs,$(QUICK_NEEDS))
scenarios_in = install -D -t $(1) $(PORTABLE)/libcutrace.so $(PORTABLE)/libunwind.so.8 && \
	ln -sf $(abspath $(BUILD)/cutrace) $(1) && \
	touch $(1)/packages-build.ok $(1)/packages-test.ok && \
	$(MAKE) --no-print-directory BUILD=$(1) c-scenarios

c-scenarios: sim $(filter-out %/python_reader.so %/advice,$(C_SCENARIOS_NEED)) $(TOOLS)/ready
	PYTHONPATH=tests:$(PACKAGING) CUTRACE_TEST_TARGET=$(TARGET) $(call PYTEST,$(TOOLS)) \
		-p other_targets $(C_SCENARIOS) $(MORE)

test-old-glibc: all portable
	+@$(call scenarios_in,$(BUILD)/old-glibc) TARGET=old-glibc CC=$(PACKAGING)/old-glibc-cc

# With signed return addresses, as Ubuntu builds everything for aarch64.
test-aarch64: override PORTABLE := $(BUILD)/portable-aarch64
test-aarch64: all $(BUILD)/packages-emulator.ok $(CACHE)/portable/python-aarch64/ready
	@$(MAKE) --no-print-directory ARCH=aarch64 portable
	+@$(call scenarios_in,$(BUILD)/aarch64) TARGET=aarch64 CC=aarch64-linux-gnu-gcc \
		CXX=aarch64-linux-gnu-g++ MORE='$(patsubst %,tests/recorder/test_%.py,python_stacks tensor_labels)' \
		OPTIMIZE='-O2 -g -mbranch-protection=standard -DSPARE_MIB=1024'

$(CACHE)/portable/python-aarch64/ready:
	@rm -rf $(@D)
	micromamba create --quiet --yes --prefix $(@D) --platform linux-aarch64 --no-pyc --no-deps \
		--override-channels --channel conda-forge python=3.12 libffi
	@touch $@

test-fresh-debian: wheel old-glibc-demo $(BUILD)/packages-bootstrap.ok
	$(PACKAGING)/fresh-debian $(BUILD)/debian $(DIST)/cutrace-$(VERSION)-*_$(ARCH).whl \
		$(PORTABLE) $(TARGET)
