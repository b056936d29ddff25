#include "supervisor/helpers/hook/hook_message.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/core/job.h"

#include <ctype.h>
#include <limits.h>

#define KEYS(...) ((const char *const[]){ __VA_ARGS__, NULL })

const struct hook_event hook_events[] = {
    { "UserPromptSubmit", HOOK_PROMPT, HOOK_CLAUDE | HOOK_CODEX, "prompt" },
    { "PreToolUse", HOOK_CALL, HOOK_CLAUDE | HOOK_CODEX, NULL },
    { "PostToolUse", HOOK_CALL_DONE, HOOK_CLAUDE | HOOK_CODEX, NULL },
    { "PostToolUseFailure", HOOK_CALL_FAILED, HOOK_CLAUDE, NULL },
    { "Stop", HOOK_TURN_END, HOOK_CLAUDE | HOOK_CODEX, "last_assistant_message" },
    { "BeforeAgent", HOOK_PROMPT, HOOK_GEMINI, "prompt" },
    { "BeforeTool", HOOK_CALL, HOOK_GEMINI, NULL },
    { "AfterTool", HOOK_CALL_DONE, HOOK_GEMINI, NULL },
    { "AfterAgent", HOOK_TURN_END, HOOK_GEMINI, "prompt_response" },
    { "Notification", HOOK_IDLE, HOOK_CLAUDE | HOOK_GEMINI, NULL },
    { 0 },
};

const struct hook_event *hook_event_find(const char *name)
{
    for (const struct hook_event *event = hook_events; event->name; event++)
        if (text_equal(event->name, name))
            return event;
    return NULL;
}

/* The first of those fields that is text and not empty. */
static const char *first_text(struct json_object *object, const char *const *keys)
{
    for (; *keys; keys++) {
        const char *text = json_get_name(object, *keys);
        if (text && *text)
            return text;
    }
    return NULL;
}

static void add_path(struct string_list *paths, const char *cwd, const char *name)
{
    /* Agents shorten a path before they open it, so only the short form's length matters. */
    AUTO_FREE char *path = path_clean(cwd, name);
    if (paths->count < MAX_HOOK_PATHS && strlen(path) < PATH_MAX)
        string_list_add(paths, path);
}

/* Codex's patches name each file on a line such as "*** Update File: PATH". */
static void add_patched_paths(struct string_list *paths, const char *cwd, const char *patch)
{
    static const char *const marks[] = { "*** Add File: ", "*** Update File: ", "*** Delete File: ",
                                         "*** Move to: " };
    AUTO_FREE char *copy = string_copy(patch);
    for (char *rest = copy, *line; (line = strsep(&rest, "\r\n"));)
        for (size_t i = 0; i < COUNT_OF(marks); i++)
            if (text_starts(line, marks[i]))
                add_path(paths, cwd, line + strlen(marks[i]));
}

/* Of the first URL in the text, in lower case. */
static char *find_host(const char *text)
{
    const char *scheme_end = text ? strstr(text, "://") : NULL;
    if (!scheme_end)
        return NULL;
    char *host = memory_copy(scheme_end + 3, strcspn(scheme_end + 3, ":/?# \n"));
    for (char *at = host; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return host;
}

/* Relative to the agent's folder, where they lie within it. */
static char *list_paths(const struct string_list *paths, const char *cwd)
{
    struct buffer list = { 0 };
    for (size_t i = 0; i < paths->count; i++) {
        const char *path = paths->items[i];
        bool below = text_starts(path, cwd) && path[strlen(cwd)] == '/';
        buffer_add_format(&list, "%s%s", i ? ", " : "", below ? path + strlen(cwd) + 1 : path);
    }
    return list.data;
}

static void add_parts(struct buffer *out, const char *const *texts, size_t count)
{
    for (size_t i = 0; i < count; i++)
        job_add_part(out, texts[i], texts[i] ? strnlen(texts[i], MAX_HOOK_TEXT) : 0);
}

static bool has_failed(struct json_object *message)
{
    struct json_object *response = json_get(message, "tool_response", json_type_object);
    return json_get(response, "error", json_type_object) || first_text(response, KEYS("error"));
}

/* Other kinds of notification, as of a login, say nothing about whether the agent waits. */
static bool says_waiting(struct json_object *message)
{
    const char *type = json_get_name(message, "notification_type");
    return type && (text_ends(type, "_prompt") || text_ends(type, "_dialog") ||
                    text_equal(type, "ToolPermission"));
}

/* Codex reports what a subagent is told as a prompt, and Claude Code a background task's end. */
static bool is_users_prompt(struct json_object *message)
{
    return !first_text(message, KEYS("agent_id")) &&
           !text_starts(json_get_name(message, "prompt") ?: "", "<task-notification>");
}

void hook_message_flatten(struct json_object *message, struct buffer *parts)
{
    const struct hook_event *event = hook_event_find(json_get_name(message, "hook_event_name"));
    if (!event || (event->action == HOOK_IDLE && !says_waiting(message)) ||
        (event->action == HOOK_PROMPT && !is_users_prompt(message)))
        return;
    struct json_object *input = json_get(message, "tool_input", json_type_object);
    const char *tool = json_get_name(message, "tool_name");
    const char *cwd = json_get_name(message, "cwd");
    cwd = cwd && *cwd == '/' ? cwd : "/";
    bool served = tool && text_starts(tool, "mcp_");
    bool patches = text_equal(tool, "apply_patch");
    const char *command = served ? NULL : first_text(input, KEYS("command", "cmd"));
    const char *pattern = served ? NULL : first_text(input, KEYS("pattern"));
    const char *file = first_text(input, KEYS("file_path", "notebook_path", "path", "dir_path"));
    const char *url =
        first_text(input, KEYS("url", text_equal(tool, "web_fetch") ? "prompt" : NULL));

    AUTO_STRINGS struct string_list paths = { 0 };
    if (patches && command)
        add_patched_paths(&paths, cwd, TAKE(command));
    else if (!command && (file || pattern))
        add_path(&paths, cwd, file ?: ".");
    AUTO_FREE char *files = list_paths(&paths, cwd);
    AUTO_FREE char *host = find_host(url);
    const char *intent = first_text(input, KEYS("description", "justification", "instruction"));
    const char *subject = first_text(input, KEYS("query", "skill", "subject", "objective"));
    const char *summary = command ?: pattern ?: files ?: url ?: subject;
    /* What a subagent is told is a prompt, which `prompts off` must be able to leave out. */
    const char *delegate = first_text(input, KEYS("subagent_type", "agent_type", "agent_name"));
    bool by_subagent = first_text(message, KEYS("agent_id"));

    const char *texts[HOOK_PART_COUNT] = {
        [HOOK_PART_EVENT] = event->name,
        [HOOK_PART_TEXT] = first_text(message, KEYS(event->text_key)),
        [HOOK_PART_ID] = json_get_name(message, "tool_use_id"),
        [HOOK_PART_TOOL] = tool,
        [HOOK_PART_SUMMARY] = summary ?: delegate ?: tool,
        [HOOK_PART_INTENT] = intent,
        [HOOK_PART_SUBAGENT] = by_subagent ? first_text(message, KEYS("agent_type", "agent_id")) : NULL,
        [HOOK_PART_COMMAND] = command,
        [HOOK_PART_PATTERN] = pattern,
        [HOOK_PART_HOST] = host,
        [HOOK_PART_ERROR] = has_failed(message) ? "failed" : NULL,
    };
    add_parts(parts, texts, COUNT_OF(texts));
    add_parts(parts, (const char *const *)paths.items, paths.count);
}
