$(BUILD)/programs/stack_shapes: PROGRAM_FLAGS += -rdynamic -fno-inline -O2
