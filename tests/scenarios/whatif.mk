# Asks for the report's advice with any budget, which the CLI cannot.
TORCH_NEEDS += $(BUILD)/programs/advice

$(BUILD)/programs/advice: tests/torch/programs/advice.c $(call objects,replay) $(LOAD_OBJECTS)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(PRODUCT_FLAGS) $(LDFLAGS) -o $@ $^ -l:libzstd.a $(LIBARCHIVE) -lz -Wl,--gc-sections

$(BUILD)/programs/placement: tests/scenarios/programs/placement.c $(call objects,base) \
		$(addprefix $(BUILD)/obj/src/replay/,placement.o gaps.o)
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(PRODUCT_FLAGS) $(LDFLAGS) -o $@ $^ -Wl,--gc-sections
