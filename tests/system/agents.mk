# `make test-agents` runs the real coding agents against a scripted model. It installs them with npm,
# unless AGENTS=DIR names a folder that has them and that an ordinary user can read.

AGENT_PACKAGES := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0 \
	opencode-ai@1.19.5 @github/copilot@1.0.102 @qwen-code/qwen-code@0.24.4 \
	@ampcode/cli@0.0.1790142911-g7618fb
HUSKY_PACKAGE := husky@9.1.7
AGENT_CACHE := $(if $(filter 0,$(shell id -u)),/var/cache,$(HOME)/.cache)/gatehouse-test-agents
AGENTS ?= $(AGENT_CACHE)
AGENT_TESTS = GATEHOUSE_AGENTS=$(abspath $(AGENTS)) tests/system/only-loopback \
	tests/system/run --build $(BUILD) --as user -m agents

# Their install scripts only put a binary in place, but opencode's would also start it.
$(AGENT_CACHE)/installed: tests/system/agents.mk | $(AFTER_DEPS)
	umask 022 && npm install --prefix $(@D) --ignore-scripts $(AGENT_PACKAGES) $(HUSKY_PACKAGE)
	umask 022 && cd $(@D)/node_modules/@anthropic-ai/claude-code && node install.cjs
	umask 022 && cd $(@D)/node_modules/@ampcode/cli && node install.cjs
	cd $(@D)/node_modules && \
		ln -f opencode-linux-$$(node -p process.arch)/bin/opencode opencode-ai/bin/opencode.exe
	@touch $@

test-agents: $(BUILD)/gatehouse $(if $(filter $(AGENT_CACHE),$(AGENTS)),$(AGENT_CACHE)/installed)
	@$(AGENT_TESTS)
