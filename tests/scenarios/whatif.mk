# Asks for the report's advice with any budget, which the CLI cannot.
TORCH_NEEDS += $(BUILD)/programs/advice

$(BUILD)/programs/advice: tests/torch/programs/advice.c $(PARTS)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(PRODUCT_FLAGS) $(LDFLAGS) -o $@ $^ $(CLI_LIBRARIES) -lz -Wl,--gc-sections

$(BUILD)/programs/placement: tests/scenarios/programs/placement.c $(call objects,base) \
		$(addprefix $(BUILD)/obj/src/tools/whatif/,placement.o gaps.o)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(PRODUCT_FLAGS) $(LDFLAGS) -o $@ $^ -Wl,--gc-sections
