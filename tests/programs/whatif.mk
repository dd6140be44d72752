# Asks for the report's advice with any budget, which the CLI cannot.
TORCH_NEEDS += $(BUILD)/programs/advice

$(BUILD)/programs/advice: tests/programs/pytorch/advice.c $(PARTS)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(PRODUCT_FLAGS) $(LDFLAGS) -o $@ $^ $(CLI_LIBRARIES) -lz -Wl,--gc-sections

$(BUILD)/programs/placement: tests/programs/c/placement.c $(call objects,base) \
		$(addprefix $(BUILD)/obj/src/tools/whatif/,placement.o gaps.o)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(PRODUCT_FLAGS) $(LDFLAGS) -o $@ $^ -Wl,--gc-sections
