# `make bench` runs all of it, and `make bench ONLY="tensor startup"` some. See docs/contributing/performance.md.

BENCH := $(BUILD)/bench
BENCH_PROGRAMS := $(addprefix $(BENCH)/,libc10.so plain_preload.so synthetic driver_loop spawn_loop)

$(BENCH)/libc10.so: BENCH_FLAGS = -fPIC -shared -Wl,-soname,libc10.so
$(BENCH)/plain_preload.so: BENCH_FLAGS = -fPIC -shared -lunwind -ldl
$(BENCH)/driver_loop: BENCH_FLAGS = $(BUILD)/sim/libcuda.so.1
$(BENCH)/synthetic: BENCH_FLAGS = $(BUILD)/sim/libcuda.so.1 $(BENCH)/libc10.so '-Wl,-rpath,$$ORIGIN'
$(BENCH)/synthetic: $(BENCH)/libc10.so
$(filter %.so,$(BENCH_PROGRAMS)): $(BENCH)/%.so: tests/bench/%.c
$(filter-out %.so,$(BENCH_PROGRAMS)): $(BENCH)/%: tests/bench/%.c
$(BENCH_PROGRAMS): $(wildcard tests/bench/*.h) | $(SIM_LIBS)
	@mkdir -p $(@D)
	@echo "CC $(filter %.c,$^)"
	@$(CC) $(CFLAGS) -Itests/sim -pthread -o $@ $(filter %.c,$^) $(BENCH_FLAGS)

.PHONY: bench bench-commands bench-refusals bench-whatif bench-fit
bench: all sim-torch $(BENCH_PROGRAMS) safety-programs
	PYTHONPATH=tests CUTRACE_TEST_BUILD=$(BUILD) $(VENV)/bin/python tests/bench/bench.py $(ONLY)
bench-commands: all sim $(BENCH)/synthetic $(TOOLS)/ready
	PYTHONPATH=tests CUTRACE_TEST_BUILD=$(BUILD) $(TOOLS)/bin/python tests/bench/commands.py \
		--scale $(or $(SCALE),1) $(ONLY)
bench-refusals: all $(TOOLS)/ready
	PYTHONPATH=tests CUTRACE_TEST_BUILD=$(BUILD) $(TOOLS)/bin/python tests/bench/refusals.py
bench-whatif bench-fit: bench-%: all sim-torch
	PYTHONPATH=tests CUTRACE_TEST_BUILD=$(BUILD) $(VENV)/bin/python tests/bench/$*.py

# So that they keep compiling.
QUICK_NEEDS += $(BENCH_PROGRAMS)
