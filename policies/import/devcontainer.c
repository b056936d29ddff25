/* devcontainer.c - the environment, ports, mounts and host requirements of a devcontainer.json. */
#include "policies/import/importer.h"

#include "policies/parse/tokens.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <ctype.h>

/* A setting's text as a word of a line. */
struct translation {
    struct buffer word;
    struct buffer
        outline;   /* the text with each variable's default, or else a letter, in its place */
    bool optional; /* it has a variable that may be unset */
};

static void translation_release(struct translation *translation)
{
    buffer_release(&translation->word);
    buffer_release(&translation->outline);
}

/* Appends what stands for the inside of a ${...}; false if nothing can. */
static bool add_variable(struct translation *out, char *inside)
{
    const char *scope = strsep(&inside, ":");
    const char *name = strsep(&inside, ":"), *fallback = inside;
    buffer_add_text(&out->outline, fallback ?: "x");
    if (text_equal(scope, "localWorkspaceFolder") ||
        text_equal(scope, "containerWorkspaceFolder")) {
        buffer_add_text(&out->word, "${WORKSPACE}");
        return true;
    }
    if ((!text_equal(scope, "localEnv") && !text_equal(scope, "env")) || !name ||
        !importer_is_variable(name) || (fallback && (strpbrk(fallback, "'\"\\$"))))
        return false;
    AUTO_FREE char *safe = text_safe(fallback ?: "");
    if (fallback) {
        buffer_add_format(&out->word, "${%s:-%s}", name, fallback);
        return text_equal(safe, fallback);
    }
    /* A file that is also meant for Windows names both USERPROFILE and HOME. */
    if (!text_equal(name, "USERPROFILE")) {
        buffer_add_format(&out->word, "${%s}", name);
        out->optional |= !text_equal(name, "HOME");
    }
    return true;
}

/* False, with a note, if the text cannot be translated. */
static bool translate(struct importer *importer, const char *from, const char *text,
                      struct translation *out)
{
    while (*text) {
        const char *open = strstr(text, "${");
        const char *close = open ? strchr(open, '}') : NULL;
        AUTO_FREE char *plain = memory_copy(text, close ? (size_t)(open - text) : strlen(text));
        if (*plain)
            token_quote(&out->word, plain);
        buffer_add_text(&out->outline, plain);
        if (!close)
            break;
        AUTO_FREE char *inside = memory_copy(open + 2, (size_t)(close - open) - 2);
        if (!add_variable(out, inside)) {
            AUTO_FREE char *why =
                string_format(text_starts(open, "${containerEnv:") ? "only the container has %.*s"
                                                                   : "a line cannot express %.*s",
                              (int)(close + 1 - open), open);
            importer_skip(importer, from, why);
            return false;
        }
        text = close + 1;
    }
    return true;
}

/* Whether an absolute path starts anywhere in the value: alone, in a list, as an option's value or
 * in a URL with no host. */
static bool has_absolute_path(const char *value)
{
    for (const char *at = value; (at = strchr(at, '/')); at++) {
        bool in_url = at > value && text_starts(at - 1, "://") && at[2] != '/';
        bool after_option = at >= value + 2 && at[-2] == '-' && isupper((unsigned char)at[-1]);
        if (at == value || after_option || (strchr(":=,; \"'", at[-1]) && !in_url))
            return true;
    }
    return false;
}

static void add_assignment(struct importer *importer, const char *from, const char *name,
                           const char *value)
{
    AUTO(translation_release) struct translation out = { 0 };
    if (!translate(importer, from, value, &out))
        return;
    if (has_absolute_path(buffer_text(&out.outline)))
        importer_skip(importer, from, "it names a path in the container");
    else
        importer_add(importer, from, "%senv %s=%s", out.optional ? "optional " : "", name,
                     buffer_text(&out.word));
}

static void add_environment(struct importer *importer, struct json_object *settings,
                            const char *key)
{
    AUTO_JSON struct json_object *variables =
        importer_take(importer, settings, key, json_type_object);
    FOR_EACH_JSON_MEMBER (at, variables) {
        const char *name = lh_entry_k(at);
        const char *value = json_object_get_string(lh_entry_v(at));
        AUTO_FREE char *from = string_format("%s.%s", key, name);
        AUTO_FREE char *passed = string_format("${localEnv:%s}", name);
        if (!importer_is_variable(name) || !value)
            importer_skip(importer, from, "it sets no variable");
        else if (text_equal(value, passed))
            importer_add(importer, from, "env %s", name);
        else
            add_assignment(importer, from, name, value);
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

struct json_object *import_mount_fields(struct json_object *mount)
{
    if (!json_object_is_type(mount, json_type_string))
        return json_object_get(mount);
    struct json_object *fields = json_object_new_object();
    AUTO_FREE char *copy = string_copy(json_object_get_string(mount));
    for (char *rest = copy, *value; (value = strsep(&rest, ","));) {
        char *key = strsep(&value, "=");
        key += strspn(key, " ");
        for (char *at = key; *at; at++)
            *at = (char)tolower((unsigned char)*at);
        bool is_target = text_equal(key, "dst") || text_equal(key, "destination");
        const char *name = text_equal(key, "src")  ? "source"
                           : is_target             ? "target"
                           : text_equal(key, "ro") ? "readonly"
                                                   : key;
        json_object_object_add(fields, name, json_object_new_string(value ? value : "true"));
    }
    return fields;
}

bool import_mount_is_read_only(struct json_object *fields)
{
    const char *value = json_object_get_string(json_object_object_get(fields, "readonly")
                                                   ?: json_object_object_get(fields, "readOnly"));
    return value && strcasecmp(value, "false") != 0 && !text_equal(value, "0");
}

/* The mounts that have been read so far. */
struct mounts {
    struct string_list writable;  /* a path set */
    struct string_list read_only; /* for each, the setting and then its path as a word */
};

static void add_mount(struct importer *importer, struct json_object *mount, struct mounts *mounts)
{
    AUTO_JSON struct json_object *fields = import_mount_fields(mount);
    const char *source = json_get_name(fields, "source");
    AUTO_FREE char *from = string_format("mount of %s", source ? source : "no source");
    if (!source || !*source || !text_equal(json_get_name(fields, "type"), "bind")) {
        importer_skip(importer, from, "it is not a folder on the host; see `private`");
        return;
    }
    if (text_ends(source, ".sock") || strstr(source, "SSH_AUTH_SOCK")) {
        importer_skip(importer, from, "a socket can give away the machine; see `allow connect`");
        return;
    }
    AUTO(translation_release) struct translation out = { 0 };
    if (!translate(importer, from, source, &out))
        return;
    const char *word = buffer_text(&out.word);
    bool read_only = import_mount_is_read_only(fields);
    importer_add_path(importer, from, VERDICT_ALLOW, read_only ? KIND_READ : KIND_WRITE, word);
    importer_note(importer, "a mount is reached at its path on the host, and hides nothing at its "
                            "target");
    if (read_only) {
        string_list_give(&mounts->read_only, string_format("the read-only %s", from));
        string_list_add(&mounts->read_only, word);
    } else {
        path_set_add(&mounts->writable, importer, word);
    }
}

static void add_mounts(struct importer *importer, struct json_object *settings)
{
    struct mounts mounts = { 0 };
    AUTO_JSON struct json_object *list =
        importer_take(importer, settings, "mounts", json_type_array);
    for (size_t i = 0; list && i < json_object_array_length(list); i++)
        add_mount(importer, json_object_array_get_idx(list, i), &mounts);

    AUTO_JSON struct json_object *workspace =
        import_mount_fields(json_object_object_get(settings, "workspaceMount"));
    if (import_mount_is_read_only(workspace)) {
        importer_add_denial(importer, "the read-only workspaceMount", KIND_WRITE, "$WORKSPACE",
                            false);
        json_object_object_del(settings, "workspaceMount");
    }
    /* The container can write these, whatever else is mounted. */
    path_set_add(&mounts.writable, importer, "$WORKSPACE");
    path_set_add(&mounts.writable, importer, "/dev/null");
    string_list_sort(&mounts.writable);
    for (size_t i = 0; i < mounts.read_only.count; i += 2) {
        const char *word = mounts.read_only.items[i + 1];
        importer_add_denial(importer, mounts.read_only.items[i], KIND_WRITE, word,
                            path_set_has_within(&mounts.writable, importer, word));
    }
    string_list_release(&mounts.writable);
    string_list_release(&mounts.read_only);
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
        importer_note(importer, "hostRequirements are the least that is needed, and a `limit` is "
                                "the most that is given: raise them as you see fit");
    importer_skip_rest(importer, needs, "hostRequirements.", NULL);
}

void import_devcontainer(struct importer *importer, struct json_object *settings)
{
    add_environment(importer, settings, "containerEnv");
    add_environment(importer, settings, "remoteEnv");
    add_ports(importer, settings, "forwardPorts");
    add_ports(importer, settings, "appPort");
    add_mounts(importer, settings);
    add_limits(importer, settings);
    importer_skip_rest(importer, settings, "", NULL);
}
