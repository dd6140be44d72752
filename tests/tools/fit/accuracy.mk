# Every job of the study of `cutrace fit`, of which `make test` takes a sample.
.PHONY: test-fit
test-fit: all sim-torch
	@CUTRACE_TEST_LONG=1 $(call PYTEST,$(VENV)) -raP tests/tools/fit/test_accuracy_torch.py
