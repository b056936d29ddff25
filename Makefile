# `make` builds build/gatehouse. The README lists the other goals.

BUILD ?= build
CFLAGS ?= -O2 -g
JOBS := $(shell nproc)
MAKEFLAGS += --no-print-directory $(if $(filter 0,$(MAKELEVEL)),-j$(JOBS))

VERSION := $(shell sed -n 's/.*GATEHOUSE_VERSION "\(.*\)"/\1/p' share/base/version.h)
WARNINGS := -Wall -Wextra -Wshadow -Wformat=2 -Wstrict-prototypes -Wmissing-prototypes -Wvla \
	-Wno-unused-parameter -Wundef -Wwrite-strings -Wimplicit-fallthrough
HARDENING := -U_FORTIFY_SOURCE $(if $(SANITIZE),,-D_FORTIFY_SOURCE=2) -fPIE \
	-fstack-protector-strong -fstack-clash-protection
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -DNCURSES_WIDECHAR -I.
SANITIZERS := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(HARDENING) $(SANITIZERS) $(CPPFLAGS) $(CFLAGS) -pthread
LINK = $(CC) $(SANITIZERS) $(CFLAGS) -pthread -pie -Wl,-z,relro,-z,now,-z,noexecstack,--as-needed \
	-Wl,--gc-sections $(LDFLAGS)

# Each shared library adds to every start, so these are linked in where the distribution has their
# archives. With `make STATIC=` all are shared, and its updates reach them without a rebuild.
# OpenSSL, and the parsers of a run's terminal output and HTTP, are shared for that reason.
STATIC ?=
archives = $(shell $(CC) -print-file-name=lib$1.a; $(CC) -print-file-name=lib$1_a.a)
library = $(firstword $(if $(filter $1,$(STATIC)),$(filter /%,$(call archives,$1))) -l$1)

# The loader searches in this order, and most symbols that it looks for are libcrypto's.
LIBRARIES = $(foreach name,crypto ssl ncursesw tinfo sqlite3 seccomp uv json-c vterm http_parser \
	resolv m,$(call library,$(name)))

SOURCES := $(sort $(shell find share policies audit supervisor tui -name '*.c'))
SUBCOMMANDS := $(basename $(notdir $(filter tui/cli/commands/cmd_%,$(SOURCES))))
EMBEDDED := $(sort $(wildcard policies/profiles/*.policy share/demo/*))
MAIN := $(BUILD)/tui/cli/main.o
PRINT_FILTERS := $(BUILD)/supervisor/sandbox/print_filters
OBJECTS := $(filter-out $(MAIN) $(PRINT_FILTERS).o,$(SOURCES:%.c=$(BUILD)/%.o)) \
	$(BUILD)/generated/tables.o
ARCHIVE := $(BUILD)/libgatehouse.a

.PHONY: all deps demo clean FORCE
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/gatehouse

$(BUILD)/gatehouse: $(MAIN) $(ARCHIVE)
	$(LINK) -o $@ $^ $(LIBRARIES)

$(ARCHIVE): $(OBJECTS)
$(BUILD)/libbase.a: $(filter $(BUILD)/share/base/%,$(OBJECTS))
$(ARCHIVE) $(BUILD)/libbase.a:
	@rm -f $@
	@$(AR) qcsT $@ $^

# With `deps` among the goals, nothing is compiled before it is done.
AFTER_DEPS := $(filter deps,$(MAKECMDGOALS))

$(BUILD)/%.o: %.c | $(AFTER_DEPS)
	@mkdir -p $(@D)
	@echo CC $<
	@$(COMPILE) -MMD -MP -c -o $@ $<

$(BUILD)/generated/tables.o: $(BUILD)/generated/tables.c | $(AFTER_DEPS)
	@$(COMPILE) -MMD -MP -c -o $@ $<

$(PRINT_FILTERS): $(PRINT_FILTERS).o $(BUILD)/supervisor/sandbox/seccomp_filter.o \
		$(BUILD)/supervisor/sandbox/syscalls.o $(BUILD)/libbase.a
	@$(LINK) -o $@ $^ $(LIBRARIES)

$(BUILD)/generated/filters.inc: $(PRINT_FILTERS)
	@mkdir -p $(@D)
	@$< >$@

$(BUILD)/generated/tables.c: $(BUILD)/generated/filters.inc FORCE
	@sh tui/cli/tables.sh '$(SUBCOMMANDS)' $(EMBEDDED) >$@.new
	@cat $< >>$@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

deps:
	@CC='$(CC)' sh share/build/deps.sh $(filter-out deps,$(MAKECMDGOALS))

demo: $(BUILD)/gatehouse
	@$(BUILD)/gatehouse demo

clean:
	rm -rf $(BUILD)

include $(wildcard share/packaging/*.mk tests/*.mk tests/*/*.mk)
-include $(OBJECTS:.o=.d) $(MAIN:.o=.d) $(PRINT_FILTERS).d
