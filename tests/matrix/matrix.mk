# `make test-matrix` runs each release in releases.txt on the simulated device, and ROWS picks
# some: make test-matrix ROWS='2.1 2.6'. It needs micromamba, and up to 6 GB for each row.

ROWS := $(shell awk '/^[0-9]/ { print $$1 }' tests/matrix/releases.txt)
MATRIX_STAND_INS := $(ROWS:%=$(SIM_OUT)/matrix/%/ready)

.PRECIOUS: $(CACHE)/matrix-%/ready
$(CACHE)/matrix-%/ready: tests/matrix/releases.txt
	@tests/matrix/install $* $(@D) && touch $@

$(SIM_OUT)/matrix/%/ready: $(SIM_STAND_IN_SOURCES) $(CACHE)/matrix-%/ready
	@$(call build_stand_ins,$(CACHE)/matrix-$*)

.PHONY: test-matrix
test-matrix: all sim $(TOOLS)/ready $(MATRIX_STAND_INS) $(BUILD)/programs/tensor_events
	MATRIX_ROWS='$(ROWS)' MATRIX_CACHE=$(CACHE) $(call PYTEST,$(TOOLS)) tests/matrix
