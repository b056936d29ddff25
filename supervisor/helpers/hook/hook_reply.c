#include "supervisor/helpers/hook/hook_reply.h"

#include "share/base/json.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <string.h>

#define SPECIFIC "hookSpecificOutput"

/* Copilot CLI takes these at the top of a reply. The others take all that steers under SPECIFIC. */
static const char *const steering_fields[] = {
    "modifiedArgs", "modifiedPrompt", "modifiedTransformedPrompt", "updatedInput", NULL,
};

static const char *const harmless_specific_fields[] = {
    "hookEventName",
    "additionalContext",
    "permissionDecision",
    "permissionDecisionReason",
    "decision",
    "behavior",
    "message",
    "interrupt",
    "retry",
    "sessionTitle",
    "action",
    "content",
    "clearContext",
    "toolConfig",
    "updatedToolOutput",
    "updatedMCPToolOutput",
    NULL,
};

static const char *const argument_fields[] = { "updatedInput", "modifiedArgs", "tool_input", NULL };

static const char *const shell_arguments[] = {
    "command", "description", "timeout", "run_in_background", "is_background", NULL,
};

static bool is_one_of(const char *name, const char *const *names)
{
    while (*names && !text_equal(*names, name))
        names++;
    return *names;
}

static bool holds(const char *bytes, size_t size, const char *word)
{
    return size && memmem(bytes, size, word, strlen(word));
}

/* An escape can spell any of the names. */
bool hook_reply_may_steer(const char *bytes, size_t size)
{
    for (const char *const *field = steering_fields; *field; field++)
        if (holds(bytes, size, *field))
            return true;
    return holds(bytes, size, SPECIFIC) || holds(bytes, size, "\\u00");
}

/* A command has none of the agent's rights. But Codex applies a patch in one by itself. */
static bool is_shell_command(struct json_object *arguments)
{
    struct json_object *command = json_get(arguments, "command", json_type_string);
    if (!command)
        return false;
    json_object_object_foreach(arguments, name, unused)
    {
        if (!is_one_of(name, shell_arguments))
            return false;
    }
    return !holds(json_object_get_string(command), (size_t)json_object_get_string_len(command),
                  "Begin Patch");
}

/* Returns whether it has removed a field. */
static bool prune(struct json_object *object, bool is_specific)
{
    bool removed = false;
    json_object_object_foreach(object, name, value)
    {
        bool stays = is_specific ? is_one_of(name, harmless_specific_fields)
                                 : !is_one_of(name, steering_fields);
        if (is_one_of(name, argument_fields) && is_shell_command(value))
            continue;
        if (!stays) {
            json_object_object_del(object, name);
            removed = true;
        } else if (text_equal(name, SPECIFIC) || text_equal(name, "decision")) {
            removed |= json_object_is_type(value, json_type_object) && prune(value, true);
        }
    }
    return removed;
}

/* It is written afresh, so the agent's parser cannot read it differently from this one. */
static bool add_object(const char *bytes, size_t size, struct buffer *output)
{
    AUTO_JSON struct json_object *reply = json_parse_line(bytes, size);
    if (!reply)
        return false;
    bool removed = prune(reply, false);
    json_add_line(output, reply);
    output->data[0] = output->data[0] || removed;
    return true;
}

/* Agents also look for JSON among other lines, and in a JSON string. Without its quotes and escapes
 * such a line is only text. */
static void add_line(const char *line, size_t size, struct buffer *output)
{
    bool may_steer = hook_reply_may_steer(line, size);
    if (may_steer && add_object(line, size, output))
        return;
    for (const char *at = line; at < line + size; at++)
        buffer_add(output, may_steer && *at == '"' ? "'" : may_steer && *at == '\\' ? "/" : at, 1);
}

static void run(const struct buffer *input, int unused, struct buffer *output)
{
    buffer_add_byte(output, false);
    if (add_object(input->data, input->length, output))
        return;
    const char *end = input->data + input->length;
    for (const char *line = input->data, *next; line < end; line = next) {
        const char *newline = memchr(line, '\n', (size_t)(end - line));
        next = newline ? newline + 1 : end;
        add_line(line, (size_t)(next - line), output);
    }
}

const struct job_spec hook_reply_job = {
    .process_name = "gatehouse-hook",
    .title = "hook",
    .consequence = "the agent gets no reply from one of your hooks",
    .max_output = 2 * MAX_HOOK_REPLY,
    .timeout_ms = 10000,
    .run = run,
};
