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

# About 20,000 files, once installed. Only the lock file and npm's cache are kept.
BENCH_PACKAGES := typescript@5.4.5 eslint@8.57.0 webpack@5.91.0 jest@29.7.0 lodash@4.17.21 \
	rxjs@7.8.1 date-fns@3.6.0 core-js@3.37.1

$(BUILD)/packages/package-lock.json: | $(AFTER_DEPS)
	npm install --prefix $(@D) --cache $(@D)/cache --ignore-scripts \
		--omit-lockfile-registry-resolved=false $(BENCH_PACKAGES)
	rm -r $(@D)/node_modules

bench-speed: $(BUILD)/packages/package-lock.json

# Real agents run in these, so they get no network.
AROUND_speed := tests/system/only-loopback
AROUND_agents := tests/system/only-loopback

# The same days under real agents, if `make test-agents` has installed them or AGENTS names them.
AFTER_fatigue = [ ! -d $(AGENTS)/node_modules/husky ] || $(AGENT_TESTS) -s test_agent_days.py

bench-%: $(BUILD)/gatehouse $(BENCH_PROGRAMS) probes
	@if [ -f tests/bench/bench_$*.py ]; then \
		GATEHOUSE_BUILD=$(abspath $(BUILD)) GATEHOUSE_AGENTS=$(abspath $(AGENTS)) \
			PYTHONPATH=tests/system/support:tests/system \
			$(AROUND_$*) /usr/bin/python3 -B tests/bench/bench_$*.py; \
	else $(BUILD)/tests/bench/bench_$*; fi
	@$(AFTER_$*)

-include $(BENCH_PROGRAMS:=.d)
