# Each c/NAME.c becomes $(BUILD)/programs/NAME. The other .mk files here have special rules.

PROGRAM_FLAGS = $(CFLAGS) -Iinclude -Itests/sim -pthread
PROGRAM_HEADERS := $(wildcard tests/programs/c/*.h tests/sim/*.h include/*.h)

$(BUILD)/programs/%: tests/programs/c/%.c $(PROGRAM_HEADERS) | $(SIM_LIBS)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(PROGRAM_FLAGS) -o $@ $< -Wl,--as-needed $(BUILD)/sim/libcudart.so.13 \
		$(BUILD)/sim/libcuda.so.1 -ldl -lrt

QUICK_NEEDS += $(patsubst tests/programs/c/%.c,$(BUILD)/programs/%,$(wildcard tests/programs/c/*.c))

include $(filter-out %/programs.mk,$(wildcard tests/programs/*.mk))
