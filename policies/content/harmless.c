#include "policies/content/harmless.h"

#include "policies/content/agent_changes.h"
#include "policies/content/git_changes.h"
#include "share/base/memory.h"
#include "share/base/text.h"

enum { MAX_CONTENT_SIZE = 1 << 20, MAX_CLAUDE_STATE_SIZE = 16 << 20 };

enum file_format file_format_of(const char *path)
{
    static const struct {
        const char *end;
        enum file_format format;
    } names[] = {
        { "/config", FORMAT_GIT_CONFIG },
        { "/config.worktree", FORMAT_GIT_CONFIG },
        { "/.git", FORMAT_GIT_LINK },
        { "/commondir", FORMAT_GIT_COMMONDIR },
        { "/objects/info/alternates", FORMAT_GIT_ALTERNATES },
        { "/rebase-merge/git-rebase-todo", FORMAT_GIT_TODO },
        { "/rebase-merge/git-rebase-todo.backup", FORMAT_GIT_TODO },
        { "/sequencer/todo", FORMAT_GIT_TODO },
        { "/sequencer/opts", FORMAT_GIT_SEQUENCER_OPTIONS },
        { "/rebase-merge/strategy", FORMAT_GIT_STRATEGY },
        { "/rebase-merge/strategy_opts", FORMAT_GIT_STRATEGY },
        { "/rebase-merge/gpg_sign_opt", FORMAT_GIT_STRATEGY },
        { "/rebase-apply/strategy", FORMAT_GIT_STRATEGY },
        { "/rebase-apply/strategy_opts", FORMAT_GIT_STRATEGY },
        { "/rebase-apply/gpg_sign_opt", FORMAT_GIT_STRATEGY },
        { "/rebase-apply/apply-opt", FORMAT_GIT_STRATEGY },
        { "/.claude.json", FORMAT_CLAUDE_STATE },
        { "/config.toml", FORMAT_CODEX_CONFIG },
        { "/config.json", FORMAT_COPILOT_STATE },
        { "/extension-store/state.json", FORMAT_QWEN_EXTENSIONS },
        { "/extension-enablement.json", FORMAT_QWEN_EXTENSIONS },
        { "/opencode.json", FORMAT_OPENCODE_CONFIG },
        { "/opencode.jsonc", FORMAT_OPENCODE_CONFIG },
        { "/opencode/auth.json", FORMAT_OPENCODE_LOGINS },
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_ends(path, names[i].end))
            return names[i].format;
    return FORMAT_NONE;
}

bool change_is_harmless(const struct content_change *change, struct string_list *hook_folders)
{
    const struct buffer *content = change->content;
    size_t most = change->format == FORMAT_CLAUDE_STATE ? MAX_CLAUDE_STATE_SIZE : MAX_CONTENT_SIZE;
    if (!change->base_count || content->length > most ||
        strlen(buffer_text(content)) != content->length)
        return false;
    switch (change->format) {
    case FORMAT_GIT_CONFIG:
        return git_config_is_harmless(change, hook_folders);
    case FORMAT_GIT_LINK:
        return git_link_is_harmless(change);
    case FORMAT_GIT_COMMONDIR:
        return git_commondir_is_harmless(change);
    case FORMAT_GIT_ALTERNATES:
        return git_alternates_are_harmless(change);
    case FORMAT_GIT_TODO:
        return git_todo_is_harmless(change);
    case FORMAT_GIT_SEQUENCER_OPTIONS:
        return git_sequencer_options_are_harmless(change);
    case FORMAT_GIT_STRATEGY:
        return git_strategy_is_harmless(change);
    case FORMAT_CLAUDE_STATE:
        return claude_state_is_harmless(change);
    case FORMAT_CODEX_CONFIG:
        return codex_config_is_harmless(change);
    case FORMAT_COPILOT_STATE:
        return copilot_state_is_harmless(change);
    case FORMAT_QWEN_EXTENSIONS:
        return qwen_extensions_are_harmless(change);
    case FORMAT_OPENCODE_CONFIG:
        return opencode_config_is_harmless(change);
    case FORMAT_OPENCODE_LOGINS:
        return opencode_logins_are_harmless(change);
    default:
        return false;
    }
}
