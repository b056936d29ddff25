#include "tui/image/image_variables.h"

#include "policies/parse/tokens.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/rules/environment.h"
#include "tui/image/image_tree.h"

#include <ctype.h>

#define USUAL_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

enum { MAX_VARIABLES = 1000, MAX_VARIABLES_KB = 48 };

/* These describe the person and the run, which an image does not change. */
static bool belongs_to_run(const char *name)
{
    static const char *const names[] = { "HOME", "USER", "LOGNAME", "PWD", "HOSTNAME", "TERM" };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (text_equal(name, names[i]))
            return true;
    return text_starts(name, "GATEHOUSE_");
}

static bool is_name(const char *name)
{
    for (const char *at = name; *at; at++)
        if (!isascii(*at) || (!isalnum(*at) && *at != '_'))
            return false;
    return *name && !isdigit(*name);
}

int image_variables_set(struct image_job *job, const char *name, const char *value,
                        const char *word)
{
    if (!is_name(name)) {
        notice_print("the variable '%.80s' is left out: a shell could not use that name", name);
        return 0;
    }
    if (belongs_to_run(name))
        return 0;
    AUTO_BUFFER struct buffer quoted = { 0 };
    if (value && !word)
        token_quote(&quoted, value);
    environment_set(&job->values, name, value ?: "");
    environment_set(&job->words, name, word ?: buffer_text(&quoted));
    size_t bytes = 0;
    for (size_t i = 0; i < job->values.count; i++)
        bytes += strlen(job->values.items[i]);
    if (job->values.count > MAX_VARIABLES || bytes > MAX_VARIABLES_KB << 10)
        return error_message(job->error, E2BIG,
                             "the environment has more than %d variables or %d KB", MAX_VARIABLES,
                             MAX_VARIABLES_KB);
    return 0;
}

int image_variables_read(struct image_job *job)
{
    struct json_object *entries =
        json_get(json_get(job->settings, "config", json_type_object), "Env", json_type_array);
    size_t count = entries ? json_object_array_length(entries) : 0;
    if (count > MAX_VARIABLES)
        return error_message(job->error, E2BIG, "the image has more than %d variables",
                             MAX_VARIABLES);
    int result = image_variables_set(job, "PATH", USUAL_PATH, NULL);
    /* Programs complain of the host's locale, which an image is unlikely to have. */
    if (result == 0)
        result = image_variables_set(job, "LANG", "C.UTF-8", NULL);
    for (size_t i = 0; result == 0 && i < count; i++) {
        AUTO_FREE char *name =
            string_copy(json_object_get_string(json_object_array_get_idx(entries, i)) ?: "");
        char *value = name;
        strsep(&value, "=");
        if (value)
            result = image_variables_set(job, name, value, NULL);
    }
    return result;
}

/* Many images' /etc/profile sets PATH afresh, and Codex runs its commands in a login shell. */
static int keep_path_at_login(struct image_job *job)
{
    const char *path = environment_get(&job->values, "PATH");
    if (!*path || !image_tree_has(job, "/etc/profile.d/"))
        return 0;
    AUTO_BUFFER struct buffer script = { 0 };
    buffer_add_text(&script, "PATH=");
    shell_quote(&script, path);
    buffer_add_text(&script, ":$PATH\n");
    return image_tree_add_program(job, "/etc/profile.d/00-image-path.sh", &script);
}

int image_variables_write(struct image_job *job)
{
    const char *shell = getenv("SHELL");
    if (shell && !image_tree_has(job, shell))
        string_list_add(&job->policy, image_tree_has(job, "/bin/bash") ? "env SHELL=/bin/bash"
                                                                       : "env SHELL=/bin/sh");
    for (size_t i = 0; i < job->words.count; i++) {
        const char *entry = job->words.items[i];
        if (!strchr(entry, '=')[1])
            continue;
        /* Agents give their own PATH to their shells, so they need the image's too. The host's
         * folders follow, for the agent and the tools in home. */
        string_list_give(&job->policy, text_starts(entry, "PATH=")
                                           ? string_format("env %s:${PATH:-/bin}", entry)
                                           : string_format("env %s --by commands", entry));
    }
    return keep_path_at_login(job);
}
