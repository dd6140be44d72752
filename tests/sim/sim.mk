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
SIM_CLIENT := $(SIM_SRC)/runtime/client.c

SIM_LIBS := $(addprefix $(SIM_OUT)/,libcuda.so.1 libcudart.so.13 libnvidia-ml.so.1)
SIM_TORCH_SONAMES := libcudart.so.13 libcublas.so.13 libcublasLt.so.13 libcudnn.so.9 libnccl.so.2
SIM_TORCH_LIBS := $(addprefix $(SIM_OUT)/torch/,$(SIM_TORCH_SONAMES))

.PHONY: sim sim-torch
sim: $(SIM_LIBS)
sim-torch: $(SIM_LIBS) $(SIM_TORCH_LIBS)

$(SIM_OUT)/libcuda.so.1: $(wildcard $(SIM_SRC)/driver/*.c)
$(SIM_OUT)/libcudart.so.13: $(SIM_RUNTIME)
$(SIM_OUT)/libnvidia-ml.so.1: $(SIM_SRC)/libraries/nvml.c $(SIM_OUT)/libcuda.so.1
$(SIM_OUT)/torch/libcudart.so.13: $(SIM_RUNTIME)
$(SIM_OUT)/torch/libcublas.so.13: $(SIM_SRC)/libraries/cublas.c $(SIM_CLIENT)
$(SIM_OUT)/torch/libcublasLt.so.13: $(SIM_SRC)/libraries/cublasLt.c
$(SIM_OUT)/torch/libcudnn.so.9: $(SIM_SRC)/libraries/cudnn.c $(SIM_CLIENT)
$(SIM_OUT)/torch/libnccl.so.2: $(SIM_SRC)/libraries/nccl.c $(SIM_CLIENT)
$(SIM_TORCH_LIBS): $(SIM_OUT)/torch/%: $(SIM_GENERATED)/%.o

# NVIDIA gives the other libraries' symbols their soname as a version.
SIM_UNVERSIONED := libcuda.so.1 libnvidia-ml.so.1 libnccl.so.2
SIM_VERSION_SCRIPT = $(SIM_GENERATED)/$(subst /,-,$(patsubst $(SIM_OUT)/%,%,$@)).map

# -Bsymbolic keeps a stand-in's calls to itself away from a preloaded tracer.
$(SIM_LIBS) $(SIM_TORCH_LIBS): $(SIM_COMMON)
	@mkdir -p $(@D) $(SIM_GENERATED)
	@echo '$(filter-out $(SIM_UNVERSIONED),$(@F)) { global: cu*; __cuda*; nvml*; nccl*; local: *; };' \
		> $(SIM_VERSION_SCRIPT)
	$(CC) $(CFLAGS) -fvisibility=default -fPIC -shared -pthread -o $@ \
		$(filter %.c %.o %.so.1,$^) -ldl -lrt \
		-Wl,-soname,$(@F),--version-script,$(SIM_VERSION_SCRIPT),-Bsymbolic,-z,defs \
		-Wl,-z,nodelete,-rpath,'$$ORIGIN'

$(SIM_TORCH_SONAMES:%=$(SIM_GENERATED)/%.o): $(SIM_GENERATED)/%.o: \
		$(SIM_SRC)/generate-stubs $(VENV_READY)
	@mkdir -p $(@D)
	$(SIM_SRC)/generate-stubs $(VENV) $* > $(@:.o=.c)
	$(CC) -fPIC -c -o $@ $(@:.o=.c)
