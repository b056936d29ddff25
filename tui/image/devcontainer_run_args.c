/* devcontainer_run_args.c - runArgs holds options for `docker run`. Many files give their
 * variables, mounts and ports there, and not under the keys that the specification has for them. */
#include "tui/image/devcontainer.h"

#include "share/base/memory.h"
#include "share/base/text.h"

enum { MAX_IGNORED_BYTES = 400 };

/* The file's value for the key, which is added if it is missing. NULL if it has another type. */
static struct json_object *setting(struct devcontainer *container, const char *key,
                                   enum json_type type)
{
    if (!json_object_object_get(container->file, key))
        json_object_object_add(container->file, key,
                               type == json_type_array ? json_object_new_array()
                                                       : json_object_new_object());
    return devcontainer_get(container, container->file, key, type);
}

static void append(struct devcontainer *container, const char *key, struct json_object *value)
{
    struct json_object *list = setting(container, key, json_type_array);
    if (list)
        json_object_array_add(list, value);
    else
        json_object_put(value);
}

/* A name alone passes on the person's variable. */
static void add_variable(struct devcontainer *container, char *text)
{
    const char *name = strsep(&text, "=");
    AUTO_FREE char *value = text ? string_copy(text) : string_format("${localEnv:%s}", name);
    struct json_object *variables = setting(container, "containerEnv", json_type_object);
    if (variables)
        json_object_object_add(variables, name, json_object_new_string(value));
}

static void add_mount(struct devcontainer *container, char *text)
{
    append(container, "mounts", json_object_new_string(text));
}

/* Ends the text at its first colon that is outside any ${...}. Returns what follows, or NULL. */
static char *split_at_colon(char *text)
{
    for (char *at = text; at && *at; at++) {
        if (text_starts(at, "${") && strchr(at, '}')) {
            at = strchr(at, '}');
        } else if (*at == ':') {
            *at = 0;
            return at + 1;
        }
    }
    return NULL;
}

/* [SOURCE:]TARGET[:OPTIONS], where a source that is no path names a volume. */
static void add_volume(struct devcontainer *container, char *text)
{
    char *target = split_at_colon(text);
    AUTO_FREE char *options = string_format(",%s,", split_at_colon(target) ?: "");
    AUTO_FREE char *source = target ? devcontainer_expand(container, text, "a mount") : NULL;
    struct json_object *fields = json_object_new_object();
    json_set_text(fields, "type", source && strchr(source, '/') ? "bind" : "volume");
    json_object_object_add(fields, "source", json_object_new_string(text));
    json_object_object_add(fields, "target", json_object_new_string(target ?: text));
    json_set_bool(fields, "readonly", strstr(options, ",ro,"));
    append(container, "mounts", fields);
}

static void add_port(struct devcontainer *container, char *text)
{
    struct json_object *single = json_object_object_get(container->file, "appPort");
    if (single && !json_object_is_type(single, json_type_array)) {
        json_object_get(single);
        json_object_object_del(container->file, "appPort");
        append(container, "appPort", single);
    }
    append(container, "appPort", json_object_new_string(text));
}

static const struct run_option {
    const char *name;
    void (*add)(struct devcontainer *container, char *value);
} options[] = {
    { "-e", add_variable },    { "--env", add_variable },  { "--mount", add_mount },
    { "-v", add_volume },      { "--volume", add_volume }, { "-p", add_port },
    { "--publish", add_port },
};

static const struct run_option *find_option(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (text_equal(options[i].name, name))
            return &options[i];
    return NULL;
}

void devcontainer_read_run_args(struct devcontainer *container)
{
    struct json_object *words =
        devcontainer_get(container, container->file, "runArgs", json_type_array);
    size_t count = words ? json_object_array_length(words) : 0;
    AUTO_STRINGS struct string_list ignored = { 0 };
    for (size_t i = 0; i < count && container->result == 0; i++) {
        const char *word = json_object_get_string(json_object_array_get_idx(words, i)) ?: "";
        if (*word != '-' || !word[1])
            continue;
        size_t size = word[1] == '-' ? strcspn(word, "=") : 2;
        AUTO_FREE char *name = memory_copy(word, size);
        const struct run_option *option = find_option(name);
        if (!option) {
            if (!string_list_contains(&ignored, name))
                string_list_add(&ignored, name);
            continue;
        }
        AUTO_FREE char *value =
            string_copy(word[size] ? word + size + strspn(word + size, "= ")
                                   : json_object_get_string(json_object_array_get_idx(words, ++i)));
        if (value)
            option->add(container, value);
        else
            devcontainer_fail(container, container->file, "runArgs", "ends without a value");
    }
    AUTO_FREE char *names = shell_join(&ignored);
    if (ignored.count)
        notice_print("these of its runArgs have no effect in a system: %.*s", MAX_IGNORED_BYTES,
                     names);
    if (string_list_contains(&ignored, "--env-file"))
        notice_print("a run gets the variables of an --env-file only from `env` or `secret` lines");
}
