# Stand-ins for the parts of PyTorch that make a tensor, for Pythons and machines that have none.

TENSORS := tests/programs/tensors

$(BUILD)/programs/libtorch_cpu.so: $(TENSORS)/cpu.c tests/bench/libc10.c $(TENSORS)/stand_ins.h
	@mkdir -p $(@D)
	@$(CC) $(PROGRAM_FLAGS) -fPIC -shared -Wl,-soname,$(@F) -o $@ $(filter %.c,$^)

$(BUILD)/programs/libtorch_cuda.so: $(TENSORS)/cuda.c $(BUILD)/programs/libtorch_cpu.so
	@$(CC) $(PROGRAM_FLAGS) -fPIC -shared '-Wl,-rpath,$$ORIGIN' -o $@ $^

$(BUILD)/programs/libc10_cuda.so: $(TENSORS)/segments.c | $(SIM_LIBS)
	@mkdir -p $(@D)
	@$(CC) $(PROGRAM_FLAGS) -fPIC -shared -o $@ $< $(BUILD)/sim/libcuda.so.1

QUICK_NEEDS += $(BUILD)/programs/libtorch_cuda.so $(BUILD)/programs/libc10_cuda.so
