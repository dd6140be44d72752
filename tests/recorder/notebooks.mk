# The kernel that Colab has. It goes on PYTHONPATH, in front of the one beside PyTorch.
COLAB := $(call venv_for,colab)
export CUTRACE_TEST_COLAB := $(COLAB)
TORCH_NEEDS += $(COLAB)/ready

$(COLAB)/ready: | $(TOOLS)/ready
	@$(TOOLS)/bin/python -m pip install --quiet --disable-pip-version-check --upgrade \
		--no-warn-conflicts --target $(COLAB) -r tests/requirements-colab.txt
	@touch $@
