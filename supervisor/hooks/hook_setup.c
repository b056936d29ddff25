#include "supervisor/hooks/hook_setup.h"

#include "share/base/digest.h"
#include "share/base/embedded.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/helpers/hook/hook_message.h"
#include "supervisor/rules/environment.h"

#include <ctype.h>
#include <fcntl.h>
#include <glob.h>

enum { MAX_SETTINGS_BYTES = 1 << 20, CODEX_TIMEOUT_S = 600 };

#define MANIFEST                                                                                   \
    "{\"name\":\"gatehouse\",\"version\":\"1.0.0\","                                               \
    "\"description\":\"Reports prompts and tool calls to gatehouse\"}"

static void add_file(struct plan *plan, const char *name, const char *content)
{
    AUTO_FREE char *path = path_join(plan->folder, name);
    plan_add_replacement(plan, path, content);
}

/* A plugin of Claude Code's and an extension of Gemini's have the same form of this file. */
static void add_hooks_file(struct plan *plan, const char *name, enum hook_agent agent)
{
    AUTO_BUFFER struct buffer text = { 0 };
    for (const struct hook_event *event = hook_events; event->name; event++)
        if (event->agents & agent)
            buffer_add_format(&text,
                              "%s\"%s\":[{\"hooks\":[{\"type\":\"command\",\"name\":\"gatehouse\","
                              "\"command\":\"" HOOK_COMMAND "\"}]}]",
                              text.length ? "," : "{\"hooks\":{", event->name);
    buffer_add_text(&text, "}}");
    add_file(plan, name, text.data);
}

static void append_to_variable(struct plan *plan, const char *name, const char *separator,
                               const char *value)
{
    const char *old = environment_get(&plan->environment, name);
    AUTO_FREE char *new = old &&*old ? string_format("%s%s%s", old, separator, value) : NULL;
    environment_set(&plan->environment, name, new ?: value);
}

static bool file_mentions(const char *path, const char *word)
{
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_FD int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    return fd >= 0 && io_read_all(fd, MAX_SETTINGS_BYTES, &text) == 0 &&
           strstr(buffer_text(&text), word);
}

/* An organisation can make Claude Code refuse to start with a plugin that is given for one run. */
static bool claude_may_refuse_plugins(const struct plan *plan)
{
    static const char key[] = "\"disableSideloadFlags\"";
    const char *moved = environment_get(&plan->environment, "CLAUDE_CONFIG_DIR");
    AUTO_FREE char *fetched = moved ? path_join(moved, "remote-settings.json")
                                    : path_join(environment_get(&plan->environment, "HOME") ?: "/",
                                                ".claude/remote-settings.json");
    bool refuses = file_mentions(fetched, key);
    glob_t found;
    if (glob("/etc/claude-code/managed-settings{.json,.d/*.json}", GLOB_BRACE, NULL, &found) == 0)
        for (size_t i = 0; i < found.gl_pathc; i++)
            refuses |= file_mentions(found.gl_pathv[i], key);
    globfree(&found);
    return refuses;
}

/* A plugin and not --settings, of which only the last counts. */
static bool plan_claude(struct plan *plan, size_t unused)
{
    if (claude_may_refuse_plugins(plan))
        return false;
    add_file(plan, "claude/.claude-plugin/plugin.json", MANIFEST);
    add_hooks_file(plan, "claude/hooks/hooks.json", HOOK_CLAUDE);
    AUTO_FREE char *folder = path_join(plan->folder, "claude");
    append_to_variable(plan, "CLAUDE_CODE_PLUGIN_DIRS", ":", folder);
    return true;
}

static bool plan_gemini(struct plan *plan, size_t unused)
{
    add_file(plan, "gemini/preload.cjs", embedded_find("/gemini_preload.cjs")->text);
    add_file(plan, "gemini/gemini-extension.json", MANIFEST);
    add_hooks_file(plan, "gemini/hooks/hooks.json", HOOK_GEMINI);
    AUTO_FREE char *option = string_format("--require=%s/gemini/preload.cjs", plan->folder);
    append_to_variable(plan, "NODE_OPTIONS", " ", option);
    return true;
}

/* Codex runs a hook only if its state has the SHA-256 of this form of it, with sorted keys and
 * defaults filled in. Trusting ours by its hash leaves a project's hooks untrusted. */
static void add_codex_trust(struct buffer *state, const char *event)
{
    AUTO_BUFFER struct buffer label = { 0 };
    for (const char *at = event; *at; at++)
        buffer_add_format(&label, "%s%c", at > event && isupper(*at) ? "_" : "", tolower(*at));
    AUTO_FREE char *form = string_format(
        "{\"event_name\":\"%s\",\"hooks\":[{\"async\":false,\"command\":\"" HOOK_COMMAND
        "\",\"timeout\":%d,\"type\":\"command\"}]}",
        label.data, CODEX_TIMEOUT_S);
    buffer_add_format(state, "%s'/<session-flags>/config.toml:%s:0:0'={trusted_hash='sha256:%s'}",
                      state->length ? "," : "hooks.state={", label.data,
                      sha256_hex(form, strlen(form)).text);
}

/* Of two -c options with one key the later wins, so the user's and ours would undo each other. */
static bool has_codex_hook_option(const struct string_list *argv, size_t first)
{
    for (size_t i = first; i < argv->count; i++) {
        const char *word = argv->items[i];
        const char *before = argv->items[i - 1];
        if (text_starts(word, "-chooks") || text_starts(word, "-c=hooks") ||
            text_starts(word, "--config=hooks") ||
            (text_starts(word, "hooks") &&
             (text_equal(before, "-c") || text_equal(before, "--config"))))
            return true;
    }
    return false;
}

static bool plan_codex(struct plan *plan, size_t at)
{
    if (!at || has_codex_hook_option(&plan->argv, at))
        return false;
    struct string_list argv = { 0 };
    struct buffer state = { 0 };
    for (size_t i = 0; i < at; i++)
        string_list_add(&argv, plan->argv.items[i]);
    for (const struct hook_event *event = hook_events; event->name; event++) {
        if (!(event->agents & HOOK_CODEX))
            continue;
        string_list_add(&argv, "-c");
        string_list_give(
            &argv, string_format("hooks.%s=[{hooks=[{type='command',command='" HOOK_COMMAND "'}]}]",
                                 event->name));
        add_codex_trust(&state, event->name);
    }
    buffer_add_text(&state, "}");
    string_list_add(&argv, "-c");
    string_list_give(&argv, buffer_take(&state));
    for (size_t i = at; i < plan->argv.count; i++)
        string_list_add(&argv, plan->argv.items[i]);
    string_list_release(&plan->argv);
    plan->argv = argv;
    return true;
}

static const struct {
    const char *program;
    bool (*plan)(struct plan *plan, size_t arguments_at);
} agents[] = { { "claude", plan_claude }, { "codex", plan_codex }, { "gemini", plan_gemini } };

bool hook_setup_knows(const char *program)
{
    for (size_t i = 0; i < COUNT_OF(agents); i++)
        if (text_equal(agents[i].program, program))
            return true;
    return false;
}

static bool has_profile(const struct settings *settings, const char *program)
{
    for (size_t i = 0; i < settings->agent_count; i++)
        if (text_equal(settings->agents[i].program, program))
            return true;
    return false;
}

/* A command that names no agent may be a script that starts one. Variables reach it there. */
bool hook_setup_plan(const struct settings *settings, const struct agent_setting *named,
                     size_t arguments_at, struct plan *plan)
{
    bool planned = false;
    for (size_t i = 0; i < COUNT_OF(agents) && !settings->no_hooks; i++) {
        const char *program = agents[i].program;
        if (named ? arguments_at && text_equal(named->program, program)
                  : has_profile(settings, program))
            planned |= agents[i].plan(plan, arguments_at);
    }
    return planned;
}
