#include "supervisor/decide/program_folders.h"

#include "policies/content/plain_values.h"
#include "policies/match/argv.h"
#include "policies/parse/tokens.h"
#include "policies/settings.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/rules/run_command.h"
#include "supervisor/rules/toolchains.h"

/* Folders that the desktop or many programs share, and tools that run a project's code. Those that
 * `base` has a rule in, such as ssh, git and systemd, need not be listed. */
#define SHARED_NAMES                                                                               \
    "config local cache var applications autostart* bash-completion containers dbus-1 "            \
    "environment.d flatpak gnome-shell mime plasma-workspace "                                     \
    "npm npx yarn yarnpkg pnpx bunx uvx pipx poetry conda composer dotnet sbt stack cabal mix "    \
    "bazel cmake gdb tmux screen vim nvim emacs"

char *program_folders_name(const struct audit_run *run)
{
    struct error ignored;
    AUTO_TOKENS struct tokens words;
    if (tokens_split(run->command, NULL, &words, &ignored) < 0 || !words.count)
        return NULL;
    AUTO_STRINGS struct string_list argv = { 0 };
    for (size_t i = 0; i < words.count; i++)
        string_list_add(&argv, words.items[i].text);

    const char *word = argv.items[run_command_find_program(&argv)];
    bool is_path = strchr(word, '/') && *word != '@';
    AUTO_FREE char *file = is_path ? path_clean(run->cwd, word) : toolchains_find(word);
    AUTO_FREE char *program = run_command_program_name(&argv);
    const char *name = path_name(program);
    bool is_own = policy_is_folder_name(name) && !(file && path_within(file, run->workspace)) &&
                  !argv_is_interpreter(name) && !value_is_one_of(name, SHARED_NAMES);
    return is_own ? string_copy(name) : NULL;
}

/* A folder that `base` has a rule in is a known tool's, and holds more than state. */
static bool is_unknown(const struct policy *policy, const char *folder)
{
    size_t count;
    const struct path_rule *rules = policy_path_rules(policy, &count);
    for (size_t i = 0; i < count; i++)
        if (text_equal(rules[i].rule->origin, "base") && path_within(rules[i].anchor, folder))
            return false;
    const struct request write = { KIND_WRITE, OP_MODIFY, folder, .directory = true };
    struct decision decision = policy_decide(policy, &write);
    return !policy_is_too_wide(policy, folder) && !decision.sensitive &&
           decision.verdict != VERDICT_DENY;
}

static bool is_about(const struct request *request, const char *folder)
{
    if (request->op == OP_MKDIR && path_within(folder, request->target))
        return true;
    if (!text_equal(request->target, folder))
        return path_within(request->target, folder);
    return request->directory && request->op != OP_SYMLINK && !request->arriving;
}

struct request *program_folders_question(const struct policy *policy, const char *home,
                                         const char *name, const struct request *request)
{
    bool for_agent = settings_separate_agent(policy_settings(policy));
    if (!name || request->kind > KIND_WRITE || (for_agent && request->actor.kind != ACTOR_AGENT))
        return NULL;
    AUTO_STRINGS struct string_list folders = { 0 };
    const char *target = NULL;
    for (const char *const *start = policy_folder_starts; *start; start++) {
        AUTO_FREE char *path = string_format("%s/%s%s", home, *start, name);
        char *folder = io_real_path(path);
        string_list_give(&folders, folder);
        if (!target && is_about(request, folder))
            target = folder;
    }
    for (size_t i = 0; target && i < folders.count; i++)
        if (!is_unknown(policy, folders.items[i]))
            return NULL;
    const struct request question = {
        KIND_WRITE,        OP_MODIFY,          target,
        .directory = true, .folders_of = name, .actor = request->actor
    };
    return target ? request_copy(&question) : NULL;
}
