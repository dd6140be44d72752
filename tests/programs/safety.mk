# The libraries that the safety tests load, and those tests under the sanitizers.

SAFETY := tests/programs/c/safety
SAFETY_PLUGINS := $(addprefix $(BUILD)/programs/libsafety_,first.so other.so)
SAFETY_PRELOADS := $(addprefix $(BUILD)/programs/libsafety_,bad_disk.so scarce_memory.so locked_pool.so)
SAFETY_CUDA = $(BUILD)/sim/libcudart.so.13 -Wl,--no-as-needed $(BUILD)/sim/libcuda.so.1

$(SAFETY_PLUGINS): $(SAFETY)/plugin.c $(SAFETY).h $(PROGRAM_HEADERS) | $(SIM_LIBS)
	@mkdir -p $(@D)
	@$(CC) $(PROGRAM_FLAGS) -fPIC -shared -o $@ $< $(SAFETY_CUDA)

$(SAFETY_PRELOADS): $(BUILD)/programs/libsafety_%.so: $(SAFETY)/%.c $(SAFETY).h $(PROGRAM_HEADERS) | $(SIM_LIBS)
	@mkdir -p $(@D)
	@$(CC) $(PROGRAM_FLAGS) -U_FORTIFY_SOURCE -fPIC -shared -o $@ $< -Wl,--as-needed $(SAFETY_CUDA)

$(BUILD)/programs/libsafety_exceptions.so: $(SAFETY)/exceptions.cpp $(PROGRAM_HEADERS) | $(SIM_LIBS) \
		$(BUILD)/packages-test.ok
	@mkdir -p $(@D)
	@$(CXX) $(OPTIMIZE) -Wall -Wextra $(WERROR) -pthread -fPIC -shared -o $@ $< $(SAFETY_CUDA)

# The program names no CUDA library, and the waiter calls back into it.
SAFETY_LOADED := $(addprefix $(BUILD)/programs/libsafety_,caller.so waiter.so)
$(BUILD)/programs/safety_loader: private PROGRAM_FLAGS += -rdynamic
$(SAFETY_LOADED): $(BUILD)/programs/libsafety_%.so: $(SAFETY)/%.c $(PROGRAM_HEADERS) | $(SIM_LIBS)
	@mkdir -p $(@D)
	@$(CC) $(PROGRAM_FLAGS) -fPIC -shared -o $@ $< -Wl,--as-needed $(SAFETY_CUDA) -ldl

$(BUILD)/programs/libsafety_c10.so: tests/bench/libc10.c tests/bench/libc10.h
	@mkdir -p $(@D)
	@$(CC) $(PROGRAM_FLAGS) -fPIC -shared -o $@ $<

.PHONY: safety-programs
safety-programs: $(SAFETY_PLUGINS) $(SAFETY_PRELOADS) $(BUILD)/programs/libsafety_exceptions.so \
	$(BUILD)/programs/libsafety_c10.so $(SAFETY_LOADED) \
	$(patsubst tests/programs/c/%.c,$(BUILD)/programs/%,$(wildcard $(SAFETY)_*.c))
QUICK_NEEDS += safety-programs

# Each sanitizer has a build of its own. Its runtime starts up through dlsym, before instrumented
# code can run, so those builds of the library keep their dlsym to themselves.
SANITIZED_TESTS := $(addprefix tests/recorder/test_safety_,endings.py forks.py threads.py disk.py \
	limits.py settings.py stderr.py) \
	-k 'not (any_one_write or at_most_50_ms or read_only or more_stacks)'
sanitized = $(MAKE) --no-print-directory BUILD=$(BUILD)/$(1) RUNTIME=lib$(1).so \
	OPTIMIZE='-O1 -g1 -DCUTRACE_CHECKED -fsanitize=$(2) -fno-sanitize-recover=all' \
	LDFLAGS=-Wl,--version-script,$(SAFETY)/sanitized.map

.PHONY: test-sanitizers test-sanitized
test-sanitizers:
	+@$(call sanitized,asan,address -fsanitize=undefined) test-unit test-sanitized
	+@$(call sanitized,tsan,thread) test-sanitized

# The sanitizers of GCC 12 and 13 cannot start under the wide address randomization of new kernels.
FIXED_ADDRESSES = $(shell setarch -R true 2>/dev/null && echo setarch -R)

# The recorder never frees its state, so only the unit tests look for leaks.
test-sanitized: all sim safety-programs $(TOOLS)/ready
	CUTRACE_TEST_SANITIZER=$$($(CC) -print-file-name=$(RUNTIME)) $(FIXED_ADDRESSES) \
		env ASAN_OPTIONS=detect_leaks=0 \
		TSAN_OPTIONS=atexit_sleep_ms=0:report_thread_leaks=0:suppressions=$(abspath $(SAFETY))/races.txt \
		$(call pytest_on,$(CORES),$(TOOLS)) $(SANITIZED_TESTS)
