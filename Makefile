# `make` builds build/gatehouse. share/doc/contributing.md lists the other goals.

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

LIBRARIES := $(addprefix -l,crypto ssl ncursesw tinfo sqlite3 seccomp uv json-c vterm http_parser \
	resolv z m)

SHIMS := share/postgres/postgres_shim.c tui/cli/sudo_shim.c
SHIM_LIBRARIES := $(SHIMS:%.c=$(BUILD)/%.so)
SOURCES := $(filter-out $(SHIMS),$(sort $(shell find share policies audit supervisor tui -name '*.c')))
SUBCOMMANDS := $(basename $(notdir $(filter tui/cli/commands/cmd_%,$(SOURCES))))
EMBEDDED := $(sort $(wildcard policies/profiles/*.policy share/demo/* tui/cli/print/*.css supervisor/hooks/*.cjs))
EMBEDDED += share/postgres/postgres.sh $(SHIM_LIBRARIES)
MAIN := $(BUILD)/tui/cli/main.o
OBJECTS := $(filter-out $(MAIN),$(SOURCES:%.c=$(BUILD)/%.o)) \
	$(BUILD)/generated/tables.o
ARCHIVE := $(BUILD)/libgatehouse.a

.PHONY: all deps demo clean FORCE
.DELETE_ON_ERROR:
.SECONDARY:

all: $(BUILD)/gatehouse

$(BUILD)/gatehouse: $(MAIN) $(ARCHIVE)
	$(LINK) -o $@ $^ $(LIBRARIES)

$(ARCHIVE): $(OBJECTS)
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

# Other programs load these, so they take none of the flags that would tie them to a library.
$(SHIM_LIBRARIES): $(BUILD)/%.so: %.c | $(AFTER_DEPS)
	@mkdir -p $(@D)
	@$(CC) $(LANGUAGE) $(WARNINGS) -Os -fPIC -fno-stack-protector -shared -nostdlib -s \
		-Wl,-z,noexecstack -o $@ $<

$(BUILD)/generated/tables.c: $(SHIM_LIBRARIES) FORCE
	@mkdir -p $(@D)
	@sh tui/cli/tables.sh '$(SUBCOMMANDS)' $(EMBEDDED) >$@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

deps:
	@CC='$(CC)' sh share/build/deps.sh $(filter-out deps,$(MAKECMDGOALS))

demo: $(BUILD)/gatehouse
	@$(BUILD)/gatehouse demo

clean:
	rm -rf $(BUILD)

include $(wildcard share/packaging/*.mk tests/*.mk tests/*/*.mk)
-include $(OBJECTS:.o=.d) $(MAIN:.o=.d)
