/* agent_changes.h - change_is_harmless for the files in which agents keep state beside settings. */
#pragma once

#include "policies/content/harmless.h"

bool claude_state_is_harmless(const struct content_change *change);
bool codex_config_is_harmless(const struct content_change *change);
bool copilot_state_is_harmless(const struct content_change *change);
bool qwen_extensions_are_harmless(const struct content_change *change);
bool opencode_config_is_harmless(const struct content_change *change);
bool opencode_logins_are_harmless(const struct content_change *change);
