# Launchers that are too large to install for every test run. `make test-long` includes them.

LAUNCHERS := $(call venv_for,launchers)

$(LAUNCHERS)/ready: $(VENV_READY)
	$(VENV)/bin/python -m pip install --quiet --disable-pip-version-check --no-deps --upgrade \
		--target $(LAUNCHERS) -r tests/requirements-launchers.txt
	@touch $@

.PHONY: test-launchers
test-launchers: all sim-torch $(LAUNCHERS)/ready $(BUILD)/packages-launchers.ok
	CUTRACE_TEST_LAUNCHERS=$(LAUNCHERS) $(call PYTEST,$(VENV)) tests/launchers
