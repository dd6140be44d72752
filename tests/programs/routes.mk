# The programs and libraries that reach CUDA by each route.

# Unoptimized, so that every function is in the stacks.
$(BUILD)/programs/sequence $(BUILD)/programs/run_out: PROGRAM_FLAGS += -O0

ROUTES_SRC := tests/programs/routes
ROUTES := $(BUILD)/routes
ROUTES_RELEASES := 10.2 11.0 12 13
ROUTES_LINK = @mkdir -p $(@D) && echo "LD $@" && $(CC) $(PROGRAM_FLAGS) -Isrc -o $@ \
	$(filter %.c %.o,$^) -Wl,--no-as-needed $(filter %.so $(ROUTES)/libcudart%,$^) -ldl \
	-Wl,-rpath,'$$ORIGIN'
ROUTES_LIBRARY = $(ROUTES_LINK) -fPIC -shared -Wl,-soname,$(@F)

# The simulated runtime under the soname and symbol version of each release, and of a future one.
# Unlike the usual stand-in, these can be unloaded.
ROUTES_RUNTIMES := $(addprefix $(ROUTES)/libcudart.so.,$(ROUTES_RELEASES) 14)
$(ROUTES_RUNTIMES): $(ROUTES)/libcudart.so.%: $(SIM_RUNTIME) $(SIM_COMMON)
	@mkdir -p $(@D) && echo '$(@F) { global: cu*; local: *; };' > $@.map
	$(ROUTES_LIBRARY) -O0 -g0 -DCUSIM_RUNTIME_VERSION=$(basename $*)000 \
		-Wl,--version-script,$@.map,-Bsymbolic

ROUTES_CLIENT := $(ROUTES_SRC)/client.c $(PROGRAM_HEADERS)
$(ROUTES_RELEASES:%=$(ROUTES)/client-%.so): $(ROUTES)/client-%.so: $(ROUTES_CLIENT) $(ROUTES)/libcudart.so.%
	$(ROUTES_LIBRARY)

# As nvcc links by default, with the runtime's functions hidden inside.
$(ROUTES)/client-static.so: $(ROUTES_CLIENT) $(SIM_RUNTIME) $(SIM_COMMON)
	@mkdir -p $(@D) && echo '{ local: cu*; __cu*; driver; client_*; runtime_*; };' > $@.map
	$(ROUTES_LIBRARY) -O0 -g0 -Wl,--version-script,$@.map

# One that names no runtime, and a library that brings it one.
$(ROUTES)/client-underlinked.so: $(ROUTES_CLIENT)
	$(ROUTES_LIBRARY) -DUNDERLINKED -Wl,-z,lazy
$(ROUTES)/group.so: $(ROUTES)/client-underlinked.so $(ROUTES)/libcudart.so.12
	$(ROUTES_LIBRARY)

$(ROUTES)/program-12: tests/programs/c/loader_host.c $(ROUTES_CLIENT) $(ROUTES)/libcudart.so.12
	$(ROUTES_LINK) -rdynamic

$(ROUTES)/other-chaining.so: PROGRAM_FLAGS += -DDLSYM_GOES_TO=NEXT
$(ROUTES)/other-direct.so: PROGRAM_FLAGS += -DDLSYM_GOES_TO=LIBC
ROUTES_PRELOADS := $(patsubst %,$(ROUTES)/other-%.so,plain chaining direct)
$(ROUTES_PRELOADS): $(ROUTES_SRC)/other_preload.c $(PROGRAM_HEADERS)
	$(ROUTES_LIBRARY)

$(ROUTES)/torch-names.so: $(ROUTES_SRC)/torch_names.c src/recorder/hooks/hook_table.h
	$(ROUTES_LIBRARY)

QUICK_NEEDS += $(ROUTES_RUNTIMES) $(ROUTES_PRELOADS) $(ROUTES)/group.so $(ROUTES)/program-12 \
	$(ROUTES)/torch-names.so $(patsubst %,$(ROUTES)/client-%.so,$(ROUTES_RELEASES) static)

# Third-party clients and NVIDIA's older runtimes, in a virtual environment of their own.
CLIENTS := $(call venv_for,clients)
export CUTRACE_TEST_CLIENTS := $(CLIENTS)
$(CLIENTS)/ready: | $(BUILD)/packages-test.ok
	@scripts/make-venv $(CLIENTS) tests/requirements-clients.txt
TORCH_NEEDS += $(CLIENTS)/ready

# NVIDIA's own libcuda.so.1, which answers look-ups with no GPU.
.PHONY: drivers
drivers:
	@scripts/fetch-drivers $(CACHE) $(shell cat $(ROUTES_SRC)/drivers.txt)
