$(BUILD)/programs/network_filesystem.so: tests/scenarios/preloads/network_filesystem.c
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(CFLAGS) -fPIC -shared -o $@ $<

QUICK_NEEDS += $(BUILD)/programs/network_filesystem.so
