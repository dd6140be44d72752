# Small readers, built from the product's own objects, for what the CLI does not print.
TORCH_READERS := $(BUILD)/programs/operator_names $(BUILD)/programs/tensor_frees
TORCH_NEEDS += $(TORCH_READERS) $(BUILD)/programs/refusing_cudnn.so $(BUILD)/routes/other-plain.so

$(BUILD)/programs/operator_names: $(BUILD)/obj/src/core/stacks/operators.o
$(BUILD)/programs/tensor_frees: $(call objects,base trace)
$(TORCH_READERS): $(BUILD)/programs/%: tests/programs/pytorch/%.c
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(PRODUCT_FLAGS) $(LDFLAGS) -o $@ $^ -l:libzstd.a -Wl,--gc-sections

$(BUILD)/programs/refusing_cudnn.so: tests/programs/pytorch/refusing_cudnn.c
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(CFLAGS) -fPIC -shared -o $@ $<
