# Small readers, built from the product's own objects, for what the CLI does not print.

TORCH_PROGRAMS := $(patsubst tests/torch/%.c,$(BUILD)/%,$(wildcard tests/torch/programs/*.c))
TORCH_NEEDS += $(TORCH_PROGRAMS)

$(BUILD)/programs/operator_names: $(BUILD)/obj/src/analyze/operators.o
$(BUILD)/programs/tensor_frees: $(call objects,base trace)
$(TORCH_PROGRAMS): $(BUILD)/programs/%: tests/torch/programs/%.c
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(PRODUCT_FLAGS) $(LDFLAGS) -o $@ $^ -l:libzstd.a -Wl,--gc-sections
