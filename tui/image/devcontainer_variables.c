/* devcontainer_variables.c - the ${...} of devcontainer.json, and the variables that it sets. */
#include "tui/image/devcontainer.h"

#include "policies/parse/parse_environment.h"
#include "policies/parse/tokens.h"
#include "share/base/digest.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/rules/environment.h"
#include "tui/image/image_variables.h"

#include <fnmatch.h>

enum { MAX_EXPANDED_BYTES = 1 << 20 };

/* Every run has these anyway. */
static const char *const public_names[] = {
    "HOME", "USER", "LOGNAME", "SHELL", "PATH",   "TERM",   "COLORTERM",
    "LANG", "LC_*", "TZ",      "PAGER", "EDITOR", "VISUAL", NULL,
};

static const char *const engine_names[] = {
    "XDG_*",
    "TMPDIR",
    "DOCKER_HOST",
    "DOCKER_CONFIG",
    "DOCKER_CONTEXT",
    "DOCKER_BUILDKIT",
    "DOCKER_CERT_PATH",
    "DOCKER_TLS_VERIFY",
    "BUILDX_BUILDER",
    "BUILDAH_*",
    "CONTAINER_HOST",
    "CONTAINER_CONNECTION",
    "CONTAINERS_*",
    "STORAGE_DRIVER",
    "STORAGE_OPTS",
    "REGISTRY_AUTH_FILE",
    "DBUS_SESSION_BUS_ADDRESS",
    "*_PROXY",
    "*_proxy",
    "SSL_CERT_*",
    "NODE_EXTRA_CA_CERTS",
    NULL,
};

static bool is_among(const char *const *patterns, const char *name)
{
    while (*patterns && fnmatch(*patterns, name, 0) != 0)
        patterns++;
    return *patterns;
}

/* A text with its variables expanded, both as a value and as a policy word. The word refers to the
 * person's variables by name, so that the system does not store their values. */
struct expanded_text {
    struct buffer value;
    struct buffer word;
};

static void add_text(struct expanded_text *out, const char *text)
{
    buffer_add_text(&out->value, text);
    if (*text)
        token_quote(&out->word, text);
}

static bool is_given(struct devcontainer *container, const char *name, const char *use)
{
    if (string_list_contains(&container->given, name))
        return true;
    if (container->result < 0 || string_list_contains(&container->withheld, name))
        return false;
    AUTO_FREE char *statement = string_format(
        "The dev container wants your variable %s for %.60s. All that runs in it could read the "
        "value.",
        name, use);
    bool agreed = devcontainer_ask(statement, NULL, "Give it?");
    string_list_add(agreed ? &container->given : &container->withheld, name);
    return agreed;
}

static void add_local(struct devcontainer *container, const char *name, const char *fallback,
                      const char *use, struct expanded_text *out)
{
    const char *value = parse_is_variable(name) ? getenv(name) : NULL;
    if (value && is_among(public_names, name)) {
        add_text(out, value);
    } else if (value && is_given(container, name, use)) {
        buffer_add_text(&out->value, value);
        buffer_add_format(&out->word, "${%s:-}", name);
    } else {
        add_text(out, fallback);
    }
}

static void add_container_variable(const struct devcontainer *container, const char *name,
                                   const char *fallback, struct expanded_text *out)
{
    const char *value = environment_get(&container->container_values, name);
    if (!value) {
        const char *home = container->user_home ?: container->project->home;
        add_text(out, text_equal(name, "HOME") ? home : fallback);
        return;
    }
    buffer_add_text(&out->value, value);
    buffer_add_text(&out->word, environment_get(&container->container_words, name));
}

/* Takes what stands between the braces. False if that is none of the specification's variables. */
static bool add_variable(struct devcontainer *container, char *inside, const char *use,
                         struct expanded_text *out)
{
    const char *workspace = container->project->workspace;
    const char *scope = strsep(&inside, ":");
    const char *name = strsep(&inside, ":"), *fallback = inside ?: "";
    if (name && (text_equal(scope, "localEnv") || text_equal(scope, "env")))
        add_local(container, name, fallback, use, out);
    else if (name && text_equal(scope, "containerEnv") && container->container_values.count)
        add_container_variable(container, name, fallback, out);
    else if (text_equal(scope, "localWorkspaceFolder"))
        add_text(out, workspace);
    else if (text_equal(scope, "localWorkspaceFolderBasename"))
        add_text(out, path_name(workspace));
    else if (container->folder && text_equal(scope, "containerWorkspaceFolder"))
        add_text(out, container->folder);
    else if (container->folder && text_equal(scope, "containerWorkspaceFolderBasename"))
        add_text(out, path_name(container->folder));
    else if (text_equal(scope, "devcontainerId"))
        add_text(out, sha256_hex(container->path, strlen(container->path)).text);
    else
        return false;
    return true;
}

static void expand(struct devcontainer *container, const char *text, const char *use,
                   struct expanded_text *out)
{
    while (*text && out->value.length < MAX_EXPANDED_BYTES) {
        const char *open = strstr(text, "${");
        const char *close = open ? strchr(open, '}') : NULL;
        AUTO_FREE char *plain = memory_copy(text, close ? (size_t)(open - text) : strlen(text));
        add_text(out, plain);
        if (!close)
            return;
        AUTO_FREE char *whole = memory_copy(open, (size_t)(close - open) + 1);
        AUTO_FREE char *inside = memory_copy(open + 2, (size_t)(close - open) - 2);
        if (!add_variable(container, inside, use, out))
            add_text(out, whole);
        text = close + 1;
    }
    if (*text && container->result == 0)
        container->result = error_message(container->job->error, E2BIG,
                                          "with its variables put in, %.60s is over 1 MB", use);
}

char *devcontainer_expand(struct devcontainer *container, const char *text, const char *use)
{
    struct expanded_text out = { 0 };
    if (!text)
        return NULL;
    expand(container, text, use, &out);
    buffer_release(&out.word);
    return buffer_take(&out.value);
}

char *devcontainer_text(struct devcontainer *container, struct json_object *object, const char *key)
{
    struct json_object *text = devcontainer_get(container, object, key, json_type_string);
    return devcontainer_expand(container, json_object_get_string(text), key);
}

/* Of each variable only the last layer's value is used, so only that is asked about. */
static void set_variables(struct devcontainer *container, const char *key)
{
    AUTO_JSON struct json_object *merged = json_object_new_object();
    for (size_t i = 0; i < json_object_array_length(container->layers); i++) {
        struct json_object *layer = json_object_array_get_idx(container->layers, i);
        struct json_object *variables = devcontainer_get(container, layer, key, json_type_object);
        FOR_EACH_JSON_MEMBER (at, variables)
            json_object_object_add(merged, lh_entry_k(at), json_object_get(lh_entry_v(at)));
    }
    FOR_EACH_JSON_MEMBER (at, merged) {
        if (container->result != 0)
            break;
        const char *name = lh_entry_k(at), *text = json_object_get_string(lh_entry_v(at));
        AUTO_FREE char *use = string_format("%s.%s", key, name);
        struct expanded_text out = { 0 };
        expand(container, text ?: "", use, &out);
        if (container->result == 0)
            container->result = image_variables_set(
                container->job, name, text ? buffer_text(&out.value) : NULL, out.word.data);
        buffer_release(&out.value);
        buffer_release(&out.word);
    }
}

void devcontainer_set_variables(struct devcontainer *container)
{
    set_variables(container, "containerEnv");
    string_list_add_all(&container->container_values, &container->job->values);
    string_list_add_all(&container->container_words, &container->job->words);
    set_variables(container, "remoteEnv");
}

void devcontainer_build_environment(const struct devcontainer *container,
                                    struct string_list *environment)
{
    for (char **entry = environ; *entry; entry++) {
        AUTO_FREE char *name = memory_copy(*entry, strcspn(*entry, "="));
        bool is_needed = is_among(public_names, name) || is_among(engine_names, name);
        if (string_list_contains(&container->given, name) ||
            (is_needed && !string_list_contains(&container->withheld, name)))
            string_list_add(environment, *entry);
    }
}
