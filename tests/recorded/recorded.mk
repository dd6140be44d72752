# `make record` records the traces in this folder that are missing or stale. See docs/contributing/testing.md.

ANONYMOUSLY = tests/recorded/anonymously $(VENV) $(BUILD)

.PHONY: record
