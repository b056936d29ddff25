# `make test-agents` runs the real coding agents against a scripted model. It installs them with npm,
# unless AGENTS=DIR names a folder that has them and that an ordinary user can read.

AGENT_PACKAGES := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.3 @google/gemini-cli@0.72.0
AGENT_CACHE := $(if $(filter 0,$(shell id -u)),/var/cache,$(HOME)/.cache)/gatehouse-test-agents
AGENTS ?= $(AGENT_CACHE)

$(AGENT_CACHE)/installed: tests/system/agents.mk | $(AFTER_DEPS)
	umask 022 && npm install --prefix $(@D) --ignore-scripts $(AGENT_PACKAGES)
	umask 022 && cd $(@D)/node_modules/@anthropic-ai/claude-code && node install.cjs
	@touch $@

test-agents: $(BUILD)/gatehouse $(if $(filter $(AGENT_CACHE),$(AGENTS)),$(AGENT_CACHE)/installed)
	@GATEHOUSE_AGENTS=$(abspath $(AGENTS)) tests/system/run --build $(BUILD) --as user -m agents
