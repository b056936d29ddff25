# install, uninstall and deb.

PREFIX ?= /usr/local
# Of the shells, only bash expands the ~ in PREFIX=~/.local.
override PREFIX := $(patsubst ~/%,$(HOME)/%,$(PREFIX))
override DESTDIR := $(patsubst ~/%,$(HOME)/%,$(DESTDIR))
EMBEDDED += share/packaging/apparmor share/man/gatehouse.1.in

# Debian's zsh looks in vendor-completions for what is under /usr.
ZSH_FOLDER ?= $(if $(and $(filter /usr,$(PREFIX)),$(wildcard /etc/debian_version)),vendor-completions,site-functions)

# SOURCE:DESTINATION, the latter below $(PREFIX)/share.
SHARED_FILES := share/completions/gatehouse.bash:bash-completion/completions/gatehouse \
	share/completions/gatehouse.zsh:zsh/$(ZSH_FOLDER)/_gatehouse \
	share/completions/gatehouse.fish:fish/vendor_completions.d/gatehouse.fish \
	$(BUILD)/gatehouse.1:man/man1/gatehouse.1 \
	share/man/gatehouse-policy.5:man/man5/gatehouse-policy.5 \
	$(foreach file,$(wildcard share/doc/*.*),$(file):doc/gatehouse/$(notdir $(file))) \
	$(foreach file,$(wildcard policies/profiles/*.policy),$(file):gatehouse/profiles/$(notdir $(file)))
TARGET = $(DESTDIR)$(PREFIX)

.PHONY: install uninstall deb

# After `sudo make install` the old page is root's.
$(BUILD)/gatehouse.1: $(BUILD)/gatehouse
	@rm -f $@
	@$< manual >$@

install: $(BUILD)/gatehouse $(BUILD)/gatehouse.1
	install -D -m 755 $< "$(TARGET)/bin/gatehouse"
	@for pair in $(SHARED_FILES); do \
		install -D -m 644 "$${pair%:*}" "$(TARGET)/share/$${pair#*:}" || exit; \
	done
	@sed 's|@PROGRAM@|$(PREFIX)/bin/gatehouse|' share/packaging/apparmor | \
		install -D -m 644 /dev/stdin "$(TARGET)/share/gatehouse/apparmor"
	@sed 's|](share/doc/|](|g' README.md | \
		install -D -m 644 /dev/stdin "$(TARGET)/share/doc/gatehouse/README.md"

uninstall:
	rm -f "$(TARGET)/bin/gatehouse"
	@for pair in $(SHARED_FILES); do rm -f "$(TARGET)/share/$${pair#*:}"; done
	@rm -rf "$(TARGET)/share/doc/gatehouse" "$(TARGET)/share/gatehouse"

deb: $(BUILD)/gatehouse
	@rm -rf $(BUILD)/deb
	@$(MAKE) -s install DESTDIR=$(BUILD)/deb PREFIX=/usr
	@sh share/packaging/deb.sh $(BUILD)/deb $(VERSION) $(BUILD)
