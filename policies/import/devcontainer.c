/* devcontainer.c - the environment, ports, mounts and host requirements of a devcontainer.json. */
#include "policies/import/importer.h"

#include "policies/parse/tokens.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#define NAME_LETTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz_0123456789"

static bool is_name(const char *text)
{
    return *text && !text[strspn(text, NAME_LETTERS)];
}

/* Appends what stands for the inside of a ${...}; false if nothing can. */
static bool add_variable(struct buffer *word, const char *inside, bool *optional)
{
    if (text_equal(inside, "localWorkspaceFolder") ||
        text_equal(inside, "containerWorkspaceFolder")) {
        buffer_add_text(word, "${WORKSPACE}");
        return true;
    }
    if (!text_starts(inside, "localEnv:") && !text_starts(inside, "containerEnv:"))
        return false;
    const char *name = strchr(inside, ':') + 1;
    /* Files name both this and HOME, so as to work on Windows too. */
    if (!text_equal(name, "USERPROFILE")) {
        buffer_add_format(word, "${%s}", name);
        *optional |= !text_equal(name, "HOME");
    }
    return is_name(name);
}

static void add_with_variables(struct importer *importer, const char *from, const char *start,
                               const char *text)
{
    AUTO_BUFFER struct buffer word = { 0 };
    bool optional = false;
    while (*text) {
        const char *open = strstr(text, "${");
        const char *close = open ? strchr(open, '}') : NULL;
        AUTO_FREE char *plain = memory_copy(text, close ? (size_t)(open - text) : strlen(text));
        if (*plain)
            token_quote(&word, plain);
        if (!close)
            break;
        AUTO_FREE char *inside = memory_copy(open + 2, (size_t)(close - open) - 2);
        if (!add_variable(&word, inside, &optional)) {
            importer_skip(importer, from, "it uses a variable that only a container has");
            return;
        }
        text = close + 1;
    }
    importer_add(importer, from, "%s%s%s", optional ? "optional " : "", start, buffer_text(&word));
}

static void add_environment(struct importer *importer, struct json_object *settings,
                            const char *key)
{
    AUTO_JSON struct json_object *variables =
        importer_take(importer, settings, key, json_type_object);
    for (struct lh_entry *at = variables ? lh_table_head(json_object_get_object(variables)) : NULL;
         at; at = at->next) {
        const char *name = lh_entry_k(at);
        const char *value = json_object_get_string(lh_entry_v(at));
        AUTO_FREE char *from = string_format("%s.%s", key, name);
        AUTO_FREE char *passed = string_format("${localEnv:%s}", name);
        AUTO_FREE char *start = string_format("env %s=", name);
        if (!is_name(name) || !value)
            importer_skip(importer, from, "it sets no variable");
        else if (text_equal(value, passed))
            importer_add(importer, from, "env %s", name);
        else
            add_with_variables(importer, from, start, value);
    }
}

static void add_port(struct importer *importer, const char *key, struct json_object *port)
{
    const char *text = port ? json_object_get_string(port) : "null";
    AUTO_FREE char *from = string_format("%s %s", key, text);
    if (text_starts(text, "localhost:") || text_starts(text, "127.0.0.1:"))
        text = strchr(text, ':') + 1;
    if (text[strspn(text, "0123456789:")])
        importer_skip(importer, from, "only the run's own ports can be published");
    else
        importer_add(importer, from, "publish %s", text);
}

static void add_ports(struct importer *importer, struct json_object *settings, const char *key)
{
    struct json_object *single = json_object_object_get(settings, key);
    if (single && text_equal(key, "appPort") && !json_object_is_type(single, json_type_array)) {
        add_port(importer, key, single);
        json_object_object_del(settings, key);
    }
    AUTO_JSON struct json_object *ports = importer_take(importer, settings, key, json_type_array);
    for (size_t i = 0; ports && i < json_object_array_length(ports); i++)
        add_port(importer, key, json_object_array_get_idx(ports, i));
}

/* A mount is an object, or the text of Docker's --mount. */
static struct json_object *mount_fields(struct json_object *mount)
{
    if (!json_object_is_type(mount, json_type_string))
        return json_object_get(mount);
    struct json_object *fields = json_object_new_object();
    AUTO_FREE char *copy = string_copy(json_object_get_string(mount));
    for (char *rest = copy, *value; (value = strsep(&rest, ","));) {
        const char *key = strsep(&value, "=");
        key += strspn(key, " ");
        key = text_equal(key, "src") ? "source" : text_equal(key, "ro") ? "readonly" : key;
        json_object_object_add(fields, key, json_object_new_string(value ? value : "true"));
    }
    return fields;
}

static void add_mount(struct importer *importer, struct json_object *mount)
{
    AUTO_JSON struct json_object *fields = mount_fields(mount);
    const char *source = json_get_name(fields, "source");
    const char *readonly = json_object_get_string(json_object_object_get(fields, "readonly"));
    bool writable = !readonly || text_equal(readonly, "false") || text_equal(readonly, "0");
    AUTO_FREE char *from = string_format("mount of %s", source ? source : "no source");
    if (!source || !text_equal(json_get_name(fields, "type"), "bind"))
        importer_skip(importer, from, "it is no folder of the host; see `private`");
    else if (text_ends(source, ".sock"))
        importer_skip(importer, from, "a socket can give away the machine; see `allow connect`");
    else
        add_with_variables(importer, from, writable ? "allow write " : "allow read ", source);
}

static void add_limits(struct importer *importer, struct json_object *settings)
{
    static const char *const names[][2] = { { "cpus", "cpu" },
                                            { "memory", "memory" },
                                            { "storage", "disk" } };
    AUTO_JSON struct json_object *needs =
        importer_take(importer, settings, "hostRequirements", json_type_object);
    for (size_t i = 0; needs && i < COUNT_OF(names); i++) {
        const char *amount = json_object_get_string(json_object_object_get(needs, names[i][0]));
        if (!amount)
            continue;
        AUTO_BUFFER struct buffer word = { 0 };
        token_quote(&word, amount);
        importer_add(importer, names[i][0], "limit %s %s", names[i][1], word.data);
        json_object_object_del(needs, names[i][0]);
    }
    if (needs)
        string_list_add(importer->notes,
                        "hostRequirements are the least that is needed, and a `limit` is "
                        "the most that is given: raise them as you see fit");
    importer_skip_rest(importer, needs, "hostRequirements.");
}

void import_devcontainer(struct importer *importer, struct json_object *settings)
{
    add_environment(importer, settings, "containerEnv");
    add_environment(importer, settings, "remoteEnv");
    add_ports(importer, settings, "forwardPorts");
    add_ports(importer, settings, "appPort");
    AUTO_JSON struct json_object *mounts =
        importer_take(importer, settings, "mounts", json_type_array);
    for (size_t i = 0; mounts && i < json_object_array_length(mounts); i++)
        add_mount(importer, json_object_array_get_idx(mounts, i));
    add_limits(importer, settings);
}
