$(BUILD)/programs/libpause_reading.so: tests/programs/libraries/pause_reading.c
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(PROGRAM_FLAGS) -fPIC -shared -o $@ $<

QUICK_NEEDS += $(BUILD)/programs/libpause_reading.so
