# The test and lint goals.

UNITS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/unit/test_*.c))
UNIT_HELPERS := $(patsubst %.c,$(BUILD)/%.o,$(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c)))
PROBES := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/system/probes/*.c))

.PHONY: test test-unit test-sanitized test-system test-threads test-arm64 test-heavy test-agents probes
.PHONY: test-systems lint lint-deep format

# One after another, since each uses every core.
test: | $(AFTER_DEPS)
	@$(MAKE) test-sanitized
	@$(MAKE) test-system

$(UNITS): %: %.o $(UNIT_HELPERS) $(ARCHIVE)
	@$(LINK) -o $@ $^ $(LIBRARIES) -lcmocka

$(BUILD)/tests/%.o: WARNINGS := -Wall -Wextra -Wno-unused-parameter

test-unit: $(UNITS:=.run)

%.run: % FORCE
	@tests/clean-env timeout -s KILL 300 $< >$<.log 2>&1 || { cat $<.log; exit 1; }
	@echo "$$(grep PASSED $<.log | tr '\n' ' ')$<"

# CI sets WERROR, so that this build is also gcc's check of the warnings.
test-sanitized: | $(AFTER_DEPS)
	@$(MAKE) BUILD=$(BUILD)/asan SANITIZE=address,undefined CFLAGS='-O0 -g1 $(WERROR)' test-unit

# A probe is a small program that system tests run inside a sandbox; static_* ones have no loader.
$(PROBES): $(BUILD)/%: %.c | $(AFTER_DEPS)
	@mkdir -p $(@D)
	@echo CC $<
	@$(CC) $(LANGUAGE) -Wall -Wextra -O1 -pthread $(if $(filter static_%,$(@F)),-static) -o $@ $<

probes: $(PROBES)

test-system: $(BUILD)/gatehouse $(PROBES)
	@tests/system/run --build $(BUILD) --all

# A report stops the process, and so fails its test.
test-threads: $(PROBES)
	@$(MAKE) BUILD=$(BUILD)/tsan SANITIZE=thread CFLAGS='-O0 -g1 -Werror' all
	@mkdir -p $(BUILD)/tsan/tests && cp -r $(BUILD)/tests/system $(BUILD)/tsan/tests
	@TSAN_OPTIONS='halt_on_error=1 die_after_fork=0 report_thread_leaks=0 atexit_sleep_ms=0' \
		tests/system/run --build $(BUILD)/tsan --as user -n $(JOBS) \
		test_races.py test_answering.py test_staging.py

# The libraries' headers are this machine's; libc's and the kernel's are arm64's.
test-arm64: | $(AFTER_DEPS)
	@echo $(SOURCES) | xargs -n 20 -P $(JOBS) aarch64-linux-gnu-gcc $(LANGUAGE) $(WARNINGS) -Werror \
		-fsyntax-only -idirafter /usr/include -idirafter /usr/include/$$($(CC) -print-multiarch)

test-heavy: $(BUILD)/gatehouse $(PROBES)
	@tests/system/run --build $(BUILD) --as user -m heavy

test-systems: $(BUILD)/gatehouse $(PROBES)
	@tests/system/run --build $(BUILD) --as user -m 'systems and not agents'

-include $(UNITS:=.d) $(UNIT_HELPERS:.o=.d)

C_FILES := $(sort $(shell find share policies audit supervisor tui tests -name '*.[ch]'))
SCRIPTS = $(shell grep -rlE --exclude='*.md' '^.!/(usr/)?bin/(env )?(ba)?sh' .ci share tui tests)
TIDIED := $(patsubst %.c,$(BUILD)/lint/%.tidy,$(filter %.c,$(C_FILES)))

lint: $(TIDIED) | $(AFTER_DEPS)
	@clang-format --dry-run --Werror $(C_FILES)
	@tests/lint/check_layout.py
	@shellcheck $(SCRIPTS)
	@flake8 share tests
	@sources=$$(find share -name '*.py'); [ -z "$$sources" ] || mypy --strict $$sources

# The static analyser takes three times as long as all the other checks.
TIDY_OPTIONS := '--checks=-clang-analyzer-*'

lint-deep: | $(AFTER_DEPS)
	@$(MAKE) BUILD=$(BUILD)/deep TIDY_OPTIONS= lint

$(BUILD)/lint/%.tidy: %.c .clang-tidy | $(AFTER_DEPS)
	@mkdir -p $(@D)
	@clang-tidy --quiet $(TIDY_OPTIONS) $< -- $(LANGUAGE) \
		$(if $(filter tests/%,$<),,$(WARNINGS) -Werror) >$@.log 2>&1 || { cat $@.log; exit 1; }
	@touch $@

format:
	clang-format -i $(C_FILES)
