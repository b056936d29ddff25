/* devcontainer_lifecycle.c - a dev container's commands. Those that run inside become one shell
 * script in the system, with a function for each stage. */
#include "tui/image/devcontainer.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "tui/image/image_tool.h"
#include "tui/image/image_tree.h"
#include "tui/image/image_user.h"

#define SCRIPT_NAME "devcontainer-lifecycle"
#define SCRIPT "/usr/local/bin/devcontainer-lifecycle"
#define CREATED_MARK "/usr/local/bin/." SCRIPT_NAME "-ran"

enum { MAX_SCRIPT_BYTES = 2 << 20 };

enum { ON_CREATE, UPDATE_CONTENT, POST_CREATE, POST_START, POST_ATTACH, STAGE_COUNT };

static const char *const stage_names[STAGE_COUNT] = {
    "onCreateCommand",  "updateContentCommand", "postCreateCommand",
    "postStartCommand", "postAttachCommand",
};

/* A stage of one layer, as it is being written out. */
struct stage_code {
    struct devcontainer *container;
    struct json_object *layer;
    const char *key;
    const char *prefix; /* before each command's words */
    struct buffer *code;
};

static void add_word(const struct stage_code *stage, struct json_object *word)
{
    if (!json_object_is_type(word, json_type_string))
        devcontainer_fail(stage->container, stage->layer, stage->key,
                          "must be a string, a list of strings, or an object of those");
    if (stage->code->length > MAX_SCRIPT_BYTES)
        devcontainer_fail(stage->container, stage->layer, stage->key, "is longer than 2 MB");
    if (stage->container->result < 0)
        return;
    AUTO_FREE char *text =
        devcontainer_expand(stage->container, json_object_get_string(word), stage->key);
    buffer_add_byte(stage->code, ' ');
    shell_quote(stage->code, text);
}

/* With exec, the first word is never taken for a function, a built-in or an assignment. */
static void add_command(const struct stage_code *stage, struct json_object *command)
{
    bool is_list = json_object_is_type(command, json_type_array);
    buffer_add_format(stage->code, "    (exec%s%s", stage->prefix, is_list ? "" : " /bin/sh -c");
    for (size_t i = 0; i < (is_list ? json_object_array_length(command) : 1); i++)
        add_word(stage, is_list ? json_object_array_get_idx(command, i) : command);
    buffer_add_byte(stage->code, ')');
}

static bool is_empty(struct json_object *command)
{
    switch (json_object_get_type(command)) {
    case json_type_array:
        return !json_object_array_length(command);
    case json_type_object:
        return !json_object_object_length(command);
    case json_type_string:
        return !json_object_get_string_len(command);
    default:
        return !command;
    }
}

/* An object's commands run side by side, and all are waited for. */
static void add_stage(const struct stage_code *stage)
{
    struct json_object *value = json_object_object_get(stage->layer, stage->key);
    if (is_empty(value))
        return;
    if (!json_object_is_type(value, json_type_object)) {
        add_command(stage, value);
        buffer_add_text(stage->code, " || return\n");
        return;
    }
    buffer_add_text(stage->code, "    set --\n");
    FOR_EACH_JSON_MEMBER (at, value) {
        if (is_empty(lh_entry_v(at)))
            continue;
        add_command(stage, lh_entry_v(at));
        buffer_add_text(stage->code, " &\n    set -- \"$@\" $!\n");
    }
    buffer_add_text(stage->code, "    wait_for_all \"$@\" || return\n");
}

static const char shared_functions[] = "wait_for_all() {\n"
                                       "    failure=0\n"
                                       "    for job; do wait \"$job\" || failure=$?; done\n"
                                       "    return $failure\n"
                                       "}\n\n";

int devcontainer_initialize(struct devcontainer *container)
{
    static const char key[] = "initializeCommand";
    struct json_object *command = json_object_object_get(container->file, key);
    if (container->result < 0 || is_empty(command))
        return container->result;
    AUTO_STRINGS struct string_list shown = { 0 };
    string_list_add(&shown,
                    json_object_to_json_string_ext(command, JSON_C_TO_STRING_NOSLASHESCAPE));
    if (!devcontainer_ask(
            "The dev container's initializeCommand would run on this machine, outside "
            "the sandbox and with all your rights.",
            &shown, "Run it?"))
        return 0;
    AUTO_BUFFER struct buffer code = { 0 };
    buffer_add_format(&code, "%s%s() {\n", shared_functions, key);
    add_stage(&(struct stage_code){ container, container->file, key, "", &code });
    buffer_add_format(&code, "}\n%s\n", key);
    struct error *error = container->job->error;
    int status = container->result
                     ?: image_tool_run_attached(container->project,
                                                TOOL_WORDS("/bin/sh", "-c", code.data), error);
    return status > 0 ? error_message(error, EIO, "%s failed with status %d", key, status) : status;
}

/* Returns whether the stage has a command. */
static bool add_function(struct devcontainer *container, const char *key, const char *prefix,
                         struct buffer *script)
{
    AUTO_BUFFER struct buffer code = { 0 };
    for (size_t i = 0; i < json_object_array_length(container->layers); i++) {
        struct json_object *layer = json_object_array_get_idx(container->layers, i);
        add_stage(&(struct stage_code){ container, layer, key, prefix, &code });
    }
    buffer_add_format(script, "%s() {\n%s}\n\n", key, code.data ?: "    :\n");
    return code.length;
}

static const char run_stages[] =
    "run_stages() {\n"
    "    for stage; do\n"
    "        \"$stage\" && continue\n"
    "        status=$?\n"
    "        echo \"" SCRIPT_NAME ": $stage failed with status $status\" >&2\n"
    "        return $status\n"
    "    done\n"
    "}\n\n";

/* The mark is set after a failure too, which the person has seen. It is missing only if the
 * commands were killed, and then the next run starts them again. */
static const char create[] =
    "create() {\n"
    "    run_stages onCreateCommand updateContentCommand postCreateCommand\n"
    "    status=$?\n"
    "    : >" CREATED_MARK "\n"
    "    return $status\n"
    "}\n\n";

/* As the specification says, a run waits for postStartCommand and postAttachCommand only if waitFor
 * names them. Their failure does not stop the run: many need rights that no run has, for example to
 * set up a firewall, and the system would then be unusable. */
static void add_start(const struct devcontainer *container, const bool *has, struct buffer *script)
{
    const char *awaited = json_object_get_string(devcontainer_last(container, "waitFor"));
    int first_left = text_equal(awaited, stage_names[POST_ATTACH])  ? STAGE_COUNT
                     : text_equal(awaited, stage_names[POST_START]) ? POST_ATTACH
                                                                    : POST_START;
    AUTO_BUFFER struct buffer waited = { 0 }, left = { 0 };
    for (int stage = POST_START; stage < STAGE_COUNT; stage++)
        if (has[stage])
            buffer_add_format(stage < first_left ? &waited : &left, " %s", stage_names[stage]);
    buffer_add_text(script, "start() {\n");
    if (container->has_creation_commands)
        buffer_add_text(script, "    [ -e " CREATED_MARK " ] || create || return\n");
    buffer_add_format(script, "    run_stages%s\n}\n\n", buffer_text(&waited));

    struct string_list *policy = &container->job->policy;
    if (has[UPDATE_CONTENT])
        string_list_add(policy, "setup " SCRIPT " updateContentCommand");
    if (container->has_creation_commands || waited.length)
        string_list_add(policy, "setup --always --may-fail " SCRIPT " start");
    if (left.length)
        string_list_give(policy,
                         string_format("setup --always --background " SCRIPT "%s", left.data));
}

/* The commands are written for a container, and freely change its ~/.bashrc or ~/.gitconfig. So
 * they get the container user's home. Only the cache folder stays the person's, where later
 * commands look for it. */
static void add_surroundings(const struct devcontainer *container, struct buffer *script)
{
    if (container->user_home) {
        buffer_add_text(script, "export XDG_CACHE_HOME=\"${XDG_CACHE_HOME:-$HOME/.cache}\"\n"
                                "export HOME=");
        shell_quote(script, container->user_home);
        buffer_add_byte(script, '\n');
    }
    AUTO_FREE char *volumes = shell_join(&container->workspace_volumes);
    if (container->workspace_volumes.count)
        buffer_add_format(script,
                          "for volume in %s; do [ -e \"$volume\" ] || mkdir -p \"$volume\"; done\n",
                          volumes);
    AUTO_FREE char *folder = devcontainer_working_folder(container);
    buffer_add_text(script, "cd ");
    shell_quote(script, folder);
    buffer_add_text(script, " || exit\n");
}

void devcontainer_add_lifecycle(struct devcontainer *container)
{
    struct image_job *job = container->job;
    AUTO_BUFFER struct buffer script = { 0 };
    buffer_add_text(&script, "#!/bin/sh\n# The lifecycle commands of devcontainer.json.\n\n");
    const char *prefix = image_user_is_root(job, container->user) ? " sudo -E --" : "";
    bool has[STAGE_COUNT];
    for (int stage = 0; stage < STAGE_COUNT; stage++)
        has[stage] = add_function(container, stage_names[stage], prefix, &script);
    container->has_creation_commands = has[ON_CREATE] || has[UPDATE_CONTENT] || has[POST_CREATE];
    if (container->result < 0 ||
        (!container->has_creation_commands && !has[POST_START] && !has[POST_ATTACH]))
        return;
    buffer_add_format(&script, "%s%s%s", shared_functions, run_stages, create);
    add_start(container, has, &script);
    add_surroundings(container, &script);
    buffer_add_text(&script,
                    "case $1 in\n"
                    "create | start) \"$1\" ;;\n"
                    "*Command) run_stages \"$@\" ;;\n"
                    "*) echo 'usage: " SCRIPT_NAME " create | start | STAGE...' >&2 && exit 2 ;;\n"
                    "esac\n");
    container->result = image_tree_add_program(job, SCRIPT, &script);
}

int devcontainer_finish_creation(const struct project *project, const char *name,
                                 struct error *error)
{
    AUTO_FREE char *self = io_real_path("/proc/self/exe");
    bool has_terminal = isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
    notice_print("running the dev container's commands in the system");
    int status = image_tool_run_attached(
        project,
        TOOL_WORDS(self, "run", "--system", name, "--workspace", project->workspace, "--on-ask",
                   has_terminal ? "wait" : "deny", "--no-setup", "--", SCRIPT, "create"),
        error);
    if (status <= 0)
        return status;
    return error_message(
        error, EIO,
        "system %s was made and can be used, but its commands did not finish. Run them again "
        "with `gatehouse run --system %s --no-setup -- " SCRIPT_NAME " create`",
        name, name);
}
