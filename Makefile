# `make` builds build/libcutrace.so and build/cutrace. scripts/packaging installs and packs them,
# and tests/tests.mk has the demos and tests.

# conda's compilers export BUILD as a triplet, which names no folder.
BUILD := $(or $(filter-out %-linux-gnu,$(BUILD)),build)
OPTIMIZE ?= -O2 -g
export PYTHON ?= python3
CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/cutrace
override CFLAGS += -std=c11 -D_GNU_SOURCE $(OPTIMIZE) -Wall -Wextra $(WERROR)
PRODUCT_FLAGS = $(CFLAGS) -Isrc -Iinclude -fPIC -fvisibility=hidden -ffunction-sections \
	-fdata-sections -fasynchronous-unwind-tables -pthread $(SIGNED_CHAR)
# Plain char is then the same on both architectures.
SIGNED_CHAR := $(if $(filter aarch64%,$(shell $(CC) -dumpmachine 2>/dev/null)),-fsigned-char)
# A static libarchive needs its compression libraries named too.
LIBARCHIVE := -larchive
CLI_LIBRARIES = -l:libzstd.a -l:libjansson.a $(LIBARCHIVE) -ldw -lelf -lz -l:libiberty.a -ldl -lm

SOURCE_FILES := $(sort $(shell find src -type f))
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(filter $(foreach folder,$(1),src/$(folder)/%.c),$(SOURCE_FILES)))
CORE_OBJECTS := $(call objects,base trace core)
LIBRARY_OBJECTS := $(call objects,recorder) $(CORE_OBJECTS)
CLI_OBJECTS := $(call objects,tools cli) $(CORE_OBJECTS)

.DELETE_ON_ERROR:
.PHONY: all clean
all: $(BUILD)/libcutrace.so $(BUILD)/libunwind.so.8 $(BUILD)/cutrace

$(BUILD)/packages-%.ok: scripts/install-packages
	@scripts/install-packages $*
	@mkdir -p $(@D) && touch $@

$(BUILD)/obj/%.o: %.c Makefile $(TOOLCHAIN) | $(BUILD)/packages-build.ok
	@mkdir -p $(@D)
	@echo "CC $<"
	@$(CC) $(PRODUCT_FLAGS) -MMD -MP -c -o $@ $<

# Nothing but libc is linked dynamically: a preload's dependencies would be every program's.
$(BUILD)/libcutrace.so: $(LIBRARY_OBJECTS) $(BUILD)/weaken-imports
	@echo "LD $@"
	@$(CC) $(PRODUCT_FLAGS) $(LDFLAGS) -shared -o $@ $(LIBRARY_OBJECTS) \
		-l:libzstd.a -l:libiberty.a -ldl \
		-Wl,-soname,libcutrace.so,--exclude-libs,ALL,--gc-sections,-Bsymbolic \
		-Wl,-z,nodelete,-z,now,-z,noexecstack
	@$(BUILD)/weaken-imports $@

# It runs during the build, so a cross build names the machine's own compiler as HOST_CC.
$(BUILD)/weaken-imports: scripts/packaging/weaken-imports.c | $(BUILD)/packages-build.ok
	@$(or $(HOST_CC),$(CC)) -std=c11 -D_GNU_SOURCE -Wall -Wextra $(WERROR) -o $@ $<

# The recorder looks beside itself first, so a built tree needs no libunwind installed.
$(BUILD)/libunwind.so.8: $(TOOLCHAIN) | $(BUILD)/packages-build.ok
	@cp -L "$$($(CC) -print-file-name=libunwind.so.8)" $@

$(BUILD)/cutrace: $(CLI_OBJECTS)
	@echo "LD $@"
	@$(CC) $(PRODUCT_FLAGS) $(LDFLAGS) -o $@ $^ $(CLI_LIBRARIES) -Wl,--gc-sections $(CLI_LDFLAGS)

# A system call may switch the thread's local storage, where the protector keeps its value.
$(BUILD)/obj/src/recorder/hooks/libc/syscall.o: PRODUCT_FLAGS += -fno-stack-protector

clean:
	rm -rf $(BUILD)

-include $(filter %.mk,$(SOURCE_FILES))
include scripts/packaging/packaging.mk tests/tests.mk
-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
