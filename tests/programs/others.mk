# Programs that were built in other ways: with a sanitizer, with musl, or static.

OTHERS := $(BUILD)/others
OTHERS_SRC := tests/programs/others
OTHERS_FLAGS = -std=c11 -D_GNU_SOURCE -O1 -g -pthread -Wall -Wextra $(WERROR)

way-gcc-asan = gcc -fsanitize=address
way-gcc-static-asan = gcc -fsanitize=address -static-libasan
way-gcc-lsan = gcc -fsanitize=leak
way-gcc-tsan = gcc -fsanitize=thread
way-gcc-static-tsan = gcc -fsanitize=thread -static-libtsan
way-gcc-ubsan = gcc -fsanitize=undefined
way-clang-asan = clang-14 -fsanitize=address
way-clang-shared-asan = clang-14 -fsanitize=address -shared-libasan \
	-Wl,-rpath,$$(clang-14 -print-resource-dir)/lib/linux
way-clang-lsan = clang-14 -fsanitize=leak
way-clang-tsan = clang-14 -fsanitize=thread
way-clang-msan = clang-14 -fsanitize=memory
way-clang-ubsan = clang-14 -fsanitize=undefined
SANITIZER_WAYS := $(patsubst way-%,%,$(filter way-%,$(.VARIABLES)))
way-musl = musl-gcc
way-static = musl-gcc -static

OTHERS_NEED := $(BUILD)/packages-test.ok $(BUILD)/packages-fuzz.ok

$(OTHERS)/bystander-%: $(OTHERS_SRC)/bystander.c | $(OTHERS_NEED)
	@mkdir -p $(@D)
	@$(way-$*) $(OTHERS_FLAGS) -o $@ $< -ldl

$(OTHERS)/sanitized-%: $(OTHERS_SRC)/sanitized.c $(PROGRAM_HEADERS) | $(SIM_LIBS) $(OTHERS_NEED)
	@mkdir -p $(@D)
	@$(way-$*) $(OTHERS_FLAGS) -Itests/sim -o $@ $< $(SAFETY_CUDA)

$(OTHERS)/extension.so: $(OTHERS_SRC)/sanitized.c $(PROGRAM_HEADERS) | $(SIM_LIBS) $(OTHERS_NEED)
	@mkdir -p $(@D)
	@$(way-gcc-asan) $(OTHERS_FLAGS) -Itests/sim -fPIC -shared -o $@ $< $(SAFETY_CUDA)

$(OTHERS)/libnvidia-ml.so.1: $(OTHERS_SRC)/leaking_nvml.c
	@mkdir -p $(@D)
	@$(CC) $(CFLAGS) -fPIC -shared -Wl,-soname,$(@F) -o $@ $<

.PHONY: other-programs
other-programs: $(SANITIZER_WAYS:%=$(OTHERS)/sanitized-%) $(OTHERS)/extension.so \
	$(OTHERS)/libnvidia-ml.so.1 $(addprefix $(OTHERS)/bystander-,$(SANITIZER_WAYS) musl static)
QUICK_NEEDS += other-programs
