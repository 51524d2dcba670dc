# SPDX-License-Identifier: GPL-2.0-only
# Every target is a function in rig/commands/targets.py: see `make help`.

TARGETS := help demo test test-all bench audit run shell tree refresh \
	series deb test-deb hwcheck stress reverts clean clean-cache
VARIABLES := BASE KSRC QEMU_SRC CPU KERNEL SMP MODEL IRQ CMD SHARE TIMEOUT T \
	PERFMON CONFIG SEED MINUTES
PYTHON := /usr/bin/python3

# With these, the rig can refuse a variable that is misspelt or has no effect.
export TRUECOUNT_GOALS := $(MAKECMDGOALS)
export TRUECOUNT_TYPED := $(foreach name,$(.VARIABLES),\
	$(if $(filter command,$(firstword $(origin $(name)))),$(name)))

# The values reach the rig as typed: neither make nor a shell expands them.
$(foreach name,$(VARIABLES),$(eval override $(name) := $$(value $(name))))
export $(VARIABLES)
MAKEOVERRIDES :=

.PHONY: $(TARGETS)
.NOTPARALLEL:

$(TARGETS): | $(PYTHON)
	@$(PYTHON) -B -m rig $@

$(PYTHON):
	@[ "$$(id -u)" = 0 ] || { echo "truecount: Python is missing. Run" \
		"'sudo apt-get install python3', then try again." >&2; exit 1; }
	apt-get update && apt-get install -y --no-install-recommends python3
