# Small readers, built from the product's own objects, for what the CLI does not print.
TORCH_READERS := $(addprefix $(BUILD)/programs/,operator_names tensor_events)
TORCH_LIBRARIES := $(BUILD)/programs/refusing_cudnn.so $(BUILD)/programs/awkward_objects.so
TORCH_NEEDS += $(TORCH_READERS) $(TORCH_LIBRARIES) $(BUILD)/routes/other-plain.so

$(BUILD)/programs/operator_names: $(BUILD)/obj/src/core/stacks/operators.o
$(BUILD)/programs/tensor_events: $(call objects,base trace)
$(TORCH_READERS): $(BUILD)/programs/%: tests/programs/pytorch/%.c
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(PRODUCT_FLAGS) $(LDFLAGS) -o $@ $^ -l:libzstd.a -Wl,--gc-sections

$(TORCH_LIBRARIES): $(BUILD)/programs/%.so: tests/programs/pytorch/%.c
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(CFLAGS) -fPIC -shared -o $@ $<
