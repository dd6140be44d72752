# The simulated device. Included by the top Makefile, or used alone from the repository's root:
#   make -f tests/sim/sim.mk sim sim-torch VENV=path/to/virtualenv

BUILD ?= build
CFLAGS ?= -std=c11 -D_GNU_SOURCE -O2 -g -Wall -Wextra -Werror
VENV ?= .venv
VENV_READY ?=

SIM_SRC := tests/sim
SIM_OUT := $(BUILD)/sim
SIM_GENERATED := $(SIM_OUT)/generated
SIM_COMMON := $(wildcard $(SIM_SRC)/*.h $(SIM_SRC)/*/*.h) $(SIM_SRC)/sim.mk
SIM_RUNTIME := $(wildcard $(SIM_SRC)/runtime/*.c)

SIM_LIBS := $(addprefix $(SIM_OUT)/,libcuda.so.1 libcudart.so.13 libnvidia-ml.so.1)

.PHONY: sim sim-torch
sim: $(SIM_LIBS)
sim-torch: $(SIM_LIBS) $(SIM_OUT)/torch/ready

$(SIM_OUT)/libcuda.so.1: $(wildcard $(SIM_SRC)/driver/*.c)
$(SIM_OUT)/libcudart.so.13: $(SIM_RUNTIME)
$(SIM_OUT)/libnvidia-ml.so.1: $(SIM_SRC)/libraries/nvml.c $(SIM_OUT)/libcuda.so.1

# NVIDIA gives the runtime's symbols its soname as a version. -Bsymbolic keeps a stand-in's calls
# to itself away from a preloaded tracer.
$(SIM_LIBS): $(SIM_COMMON)
	@mkdir -p $(SIM_GENERATED)
	@echo "LD $@"
	@echo '$(filter libcudart%,$(@F)) { global: cu*; __cuda*; nvml*; local: *; };' \
		> $(SIM_GENERATED)/$(@F).map
	@$(CC) $(CFLAGS) -fvisibility=default -fPIC -shared -pthread -o $@ \
		$(filter %.c %.so.1,$^) -ldl -lrt \
		-Wl,-soname,$(@F),--version-script,$(SIM_GENERATED)/$(@F).map,-Bsymbolic,-z,defs \
		-Wl,-z,nodelete,-rpath,'$$ORIGIN'

SIM_STAND_IN_SOURCES := $(SIM_SRC)/build-stand-ins $(SIM_COMMON) $(SIM_RUNTIME) \
	$(wildcard $(SIM_SRC)/libraries/*.c)
build_stand_ins = CC='$(CC)' CFLAGS='$(CFLAGS)' $(SIM_SRC)/build-stand-ins $(1) $(@D) && touch $@

$(SIM_OUT)/torch/ready: $(SIM_STAND_IN_SOURCES) $(VENV_READY)
	@$(call build_stand_ins,$(VENV))
