# `make install`, and the portable wheel and tarball. docs/contributing/packaging.md describes them.

VERSION := $(shell sed -n 's/.*define CUTRACE_VERSION "\(.*\)"/\1/p' include/cutrace.h)
MANUAL := $(BUILD)/cutrace.1

$(BUILD)/cutrace.pc: scripts/packaging/cutrace.pc.in include/cutrace.h
	@mkdir -p $(@D) && sed 's/@VERSION@/$(VERSION)/' $< > $@

# So that `sudo make install` after `make` leaves no file of root's in the build. The manual comes
# from running the CLI, which a sanitized build does only under its tests' settings.
all: $(BUILD)/cutrace.pc $(if $(findstring -fsanitize,$(OPTIMIZE)),,$(MANUAL))

.PHONY: install uninstall
install uninstall: export PREFIX := $(or $(PREFIX),/usr/local)
# Only make's command line sets these two: other tools have variables of the same names.
install uninstall: export LIB := lib
install uninstall: export LIBRARIES :=
install: all $(MANUAL)
	@scripts/packaging/install add $(BUILD) $(MANUAL)
uninstall:
	@scripts/packaging/install remove $(BUILD) $(MANUAL)

# The portable build: the system's compiler, conda-forge's glibc 2.17, and libraries built for that.
ARCH := $(shell uname -m)
PORTABLE := $(BUILD)/portable-$(ARCH)
PORTABLE_CC := $(abspath scripts/packaging/portable-cc)
SOURCES := $(CACHE)/portable/sources
RECIPE := $(shell cat scripts/packaging/build-libraries scripts/packaging/portable-cc | cksum | cut -d' ' -f1)
sysroot_for = $(CACHE)/portable/sysroot-$(1)/$(1)-conda-linux-gnu/sysroot
export PORTABLE_TRIPLET := $(ARCH)-linux-gnu
export PORTABLE_SYSROOT := $(call sysroot_for,$(ARCH))
export PORTABLE_LIBRARIES := $(CACHE)/portable/libraries-$(ARCH)-$(RECIPE)

$(CACHE)/portable/sysroot-%/ready:
	@scripts/packaging/fetch-sysroot $(@D) $* && touch $@

# libunwind strips signed return addresses from 1.7 on, which is newer than Debian 12's.
$(SOURCES)/ready-$(RECIPE): | $(BUILD)/packages-dist.ok
	@scripts/packaging/fetch-sources $(@D) trixie bzip2 elfutils jansson libarchive libunwind libzstd xxhash \
		xz-utils zlib
	@scripts/packaging/fetch-sources $(@D) bookworm libiberty
	@touch $@

$(PORTABLE_LIBRARIES)/ready: | $(CACHE)/portable/sysroot-$(ARCH)/ready $(SOURCES)/ready-$(RECIPE) \
		$(BUILD)/packages-dist.ok $(BUILD)/packages-$(ARCH).ok
	@CC=$(PORTABLE_CC) scripts/packaging/build-libraries $(SOURCES) $(@D) $(PORTABLE_TRIPLET)

# An RPATH, unlike a RUNPATH, is searched before a cluster's LD_LIBRARY_PATH and its other libdw.
PORTABLE_RPATH := -Wl,--disable-new-dtags,-rpath,\$$$$ORIGIN/../lib/cutrace:\$$$$ORIGIN/../libexec/cutrace
DIST := $(BUILD)/dist
PACKAGE := cutrace-$(VERSION)-linux-$(ARCH)
stage = rm -rf $(PORTABLE)/$(1) && DESTDIR=$(PORTABLE)/$(1) PREFIX=/ LIB=$(2) \
	LIBRARIES=$(PORTABLE_LIBRARIES) scripts/packaging/install add $(PORTABLE) $(MANUAL)

.PHONY: portable dist tarball wheel
portable: $(PORTABLE_LIBRARIES)/ready
	@$(MAKE) --no-print-directory BUILD=$(PORTABLE) CC=$(PORTABLE_CC) OPTIMIZE=-O2 \
		HOST_CC='$(CC)' LDFLAGS=-Wl,-z,defs,--strip-debug CLI_LDFLAGS='$(PORTABLE_RPATH)' \
		LIBARCHIVE='-larchive -lbz2 -llzma -lzstd' \
		TOOLCHAIN=$< $(addprefix $(PORTABLE)/,libcutrace.so libunwind.so.8 cutrace cutrace.pc)

dist: tarball wheel

tarball: portable $(MANUAL)
	@$(call stage,$(PACKAGE),lib)
	@mkdir -p $(DIST)
	@tar -C $(PORTABLE) --sort=name --owner=0 --group=0 --numeric-owner --mode=go=u-w \
		-czf $(PORTABLE)/$(PACKAGE).tar.gz $(PACKAGE)
	@mv $(PORTABLE)/$(PACKAGE).tar.gz $(DIST) && echo $(DIST)/$(PACKAGE).tar.gz

# `pip install --target` drops a wheel's lib folder, and conda's is on many jobs' library path.
wheel: portable $(MANUAL)
	@$(call stage,wheel,libexec)
	@$(PYTHON) scripts/packaging/backend.py $(PORTABLE)/wheel $(DIST) \
		manylinux_2_17_$(ARCH) manylinux2014_$(ARCH)
