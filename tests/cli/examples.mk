# Runs the commands in these pages, and writes what they print today into them. Read the diff
# afterwards, since the sentences around an output may have to change with it.
EXAMPLE_PAGES := README.md docs/getting-started.md docs/examples/README.md

.PHONY: examples
examples: all sim-torch
	@CUTRACE_TEST_BUILD=$(BUILD) PYTHONPATH=tests $(VENV)/bin/python -m support.transcripts \
		$(EXAMPLE_PAGES)
	@CUTRACE_TEST_BUILD=$(BUILD) PYTHONPATH=tests $(VENV)/bin/python -m support.notebooks example
