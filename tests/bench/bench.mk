# `make bench` runs every bench_NAME.c and bench_NAME.py here, one at a time; `make bench-NAME` runs
# one. Each prints its figures beside their targets.

BENCH_PROGRAMS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/bench/*.c))
BENCHES := $(sort $(patsubst bench_%,bench-%,$(basename $(notdir $(wildcard tests/bench/bench_*)))))

.PHONY: bench

$(BENCH_PROGRAMS): %: %.o $(ARCHIVE)
	@$(LINK) -o $@ $^ $(LIBRARIES)

bench: | $(AFTER_DEPS)
	@for bench in $(BENCHES); do $(MAKE) $$bench || exit; done

$(BUILD)/day/node_modules/husky: | $(AFTER_DEPS)
	npm install --prefix $(BUILD)/day --ignore-scripts $(HUSKY_PACKAGE)

bench-fatigue: $(BUILD)/day/node_modules/husky

# The same days under real agents, if `make test-agents` has installed them or AGENTS names them.
AFTER_fatigue = [ ! -d $(AGENTS)/node_modules/husky ] || $(AGENT_TESTS) -s test_agent_days.py

bench-%: $(BUILD)/gatehouse $(BENCH_PROGRAMS) probes
	@if [ -f tests/bench/bench_$*.py ]; then \
		GATEHOUSE_BUILD=$(abspath $(BUILD)) PYTHONPATH=tests/system/support \
			/usr/bin/python3 -B tests/bench/bench_$*.py; \
	else $(BUILD)/tests/bench/bench_$*; fi
	@$(AFTER_$*)

-include $(BENCH_PROGRAMS:=.d)
