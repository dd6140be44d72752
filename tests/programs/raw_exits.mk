# A program and libraries with an exit call of their own, and the program without one.

RAW_EXITS := tests/programs/raw_exits
RAW_EXIT_HOSTS := $(addprefix $(BUILD)/programs/,plain_host leaving_host)

$(BUILD)/programs/leaving_host: $(RAW_EXITS)/leave.c
$(RAW_EXIT_HOSTS): $(RAW_EXITS)/host.c $(PROGRAM_HEADERS) | $(SIM_LIBS)
	@mkdir -p $(@D)
	@$(CC) $(PROGRAM_FLAGS) -rdynamic -o $@ $(filter %.c,$^) $(SAFETY_CUDA) -ldl

RAW_EXIT_LIBRARIES := $(addprefix $(BUILD)/programs/lib,leave.so like_go.so early.so)
$(BUILD)/programs/libleave.so $(BUILD)/programs/liblike_go.so: $(RAW_EXITS)/leave.c
$(BUILD)/programs/liblike_go.so: PROGRAM_FLAGS += -DLIKE_GO
$(BUILD)/programs/libearly.so: $(RAW_EXITS)/early.c
$(RAW_EXIT_LIBRARIES):
	@mkdir -p $(@D)
	@$(CC) $(PROGRAM_FLAGS) -fPIC -shared -o $@ $^

QUICK_NEEDS += $(RAW_EXIT_HOSTS) $(RAW_EXIT_LIBRARIES)
