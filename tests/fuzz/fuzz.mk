# `make fuzz` runs each tests/fuzz/fuzz_NAME.c for FUZZ_SECONDS, and `make fuzz-NAME` one of them.
# What they learn stays in $(BUILD)/fuzz/corpus/, and an input that fails in $(BUILD)/fuzz/.

FUZZ_CC ?= clang
FUZZ_SECONDS ?= 60
FUZZ_LIMIT := -max_total_time=$(FUZZ_SECONDS)
FUZZ_NAMES := $(patsubst tests/fuzz/fuzz_%.c,%,$(wildcard tests/fuzz/fuzz_*.c))
FUZZ_RUNS := $(FUZZ_NAMES:%=fuzz-%)
FUZZ := $(BUILD)/fuzz
FUZZ_FLAGS := -O1 -gline-tables-only -pthread -fsanitize=address,undefined -fno-sanitize-recover=all

.PHONY: fuzz fuzz-brief $(FUZZ_RUNS)

fuzz: $(FUZZ_RUNS)

# The seeds, and the same few thousand changes of them each time.
fuzz-brief: | $(AFTER_DEPS)
	@$(MAKE) fuzz FUZZ_LIMIT='-seed=1 -runs=3000 -max_total_time=1'

$(FUZZ)/%.o: %.c | $(AFTER_DEPS)
	@mkdir -p $(@D)
	@$(FUZZ_CC) $(LANGUAGE) $(FUZZ_FLAGS) -fsanitize=fuzzer-no-link -MMD -MP -c -o $@ $<

$(FUZZ)/generated/tables.o: $(BUILD)/generated/tables.o
	@mkdir -p $(@D)
	@cp $< $@

# Only the objects that a target draws from the ordinary archive are compiled again for it.
$(FUZZ)/%.needs: $(FUZZ)/tests/fuzz/fuzz_%.o $(ARCHIVE)
	@$(LD) -r --trace --trace -o $@.o $^ >$@.trace
	@sed -n 's|^\(([^)]*)\)\{0,1\}$(BUILD)/\(.*\.o\)$$|$(FUZZ)/\2|p' $@.trace | \
		grep -v '/tests/fuzz/' >$@
	@rm $@.o $@.trace

# One make for all of them, since two at once would both compile what their targets share.
FUZZ_WANTED := $(or $(patsubst fuzz-%,%,$(filter $(FUZZ_RUNS),$(MAKECMDGOALS))),$(FUZZ_NAMES))

$(FUZZ)/objects: $(FUZZ_WANTED:%=$(FUZZ)/%.needs) FORCE
	@$(MAKE) --silent $$(sort -u $(filter %.needs,$^))

$(FUZZ_RUNS): fuzz-%: $(FUZZ)/objects
	@$(FUZZ_CC) $(FUZZ_FLAGS) -fsanitize=fuzzer -o $(FUZZ)/fuzz_$* $(FUZZ)/tests/fuzz/fuzz_$*.o \
		$$(cat $(FUZZ)/$*.needs) $(LIBRARIES)
	@mkdir -p $(FUZZ)/corpus/$*
	@$(FUZZ)/fuzz_$* $(FUZZ_LIMIT) -timeout=10 -print_funcs=0 \
		-artifact_prefix=$(FUZZ)/$*- $(FUZZ)/corpus/$* $(wildcard tests/fuzz/seeds/$*) \
		>$(FUZZ)/$*.log 2>&1 || { grep -v "^#[0-9]" $(FUZZ)/$*.log | tail -n 60; exit 1; }
	@echo "fuzz_$*: $$(tail -n 1 $(FUZZ)/$*.log)"

-include $(SOURCES:%.c=$(FUZZ)/%.d) $(FUZZ_NAMES:%=$(FUZZ)/tests/fuzz/fuzz_%.d)
