/* devcontainer_file.c - finds and reads devcontainer.json and the image's metadata. */
#include "tui/image/devcontainer.h"

#include "policies/import/import.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/rules/policy_files.h"
#include "tui/client/confirm.h"

#define LABEL "devcontainer.metadata"

enum { MAX_FILE_KB = 512, MAX_IGNORED_NAMED = 40 };

/* Keys that take effect, or that ask for nothing. */
static const char handled_keys[] =
    " $schema id name image build dockerFile context features overrideFeatureInstallOrder "
    "containerEnv remoteEnv workspaceFolder workspaceMount mounts forwardPorts appPort "
    "portsAttributes containerUser remoteUser updateRemoteUserUID initializeCommand "
    "onCreateCommand updateContentCommand postCreateCommand postStartCommand postAttachCommand "
    "waitFor runArgs ";

static int is_visible(const struct dirent *entry)
{
    return !text_equal(entry->d_name, ".") && !text_equal(entry->d_name, "..");
}

static void add_if_there(struct string_list *found, const char *workspace, const char *name)
{
    AUTO_FREE char *path = path_join(workspace, name);
    if (access(path, F_OK) == 0)
        string_list_add(found, name);
}

/* In the specification's order of precedence. */
static int find_file(struct devcontainer *container, struct error *error)
{
    const char *workspace = container->project->workspace;
    AUTO_STRINGS struct string_list found = { 0 };
    add_if_there(&found, workspace, ".devcontainer/devcontainer.json");
    if (!found.count)
        add_if_there(&found, workspace, ".devcontainer.json");
    AUTO_FREE char *folder = path_join(workspace, ".devcontainer");
    AUTO_FREE struct dirent **entries = NULL;
    int count = found.count ? 0 : scandir(folder, &entries, is_visible, alphasort);
    for (int i = 0; i < count; i++) {
        AUTO_FREE char *name =
            string_format(".devcontainer/%s/devcontainer.json", entries[i]->d_name);
        add_if_there(&found, workspace, name);
        free(entries[i]);
    }
    if (!found.count)
        return error_message(error, ENOENT,
                             "%s has no .devcontainer/devcontainer.json, .devcontainer.json or "
                             ".devcontainer/FOLDER/devcontainer.json",
                             workspace);
    AUTO_FREE char *choices = shell_join(&found);
    if (found.count > 1)
        return error_message(error, EINVAL, "choose one of these with --config: %s", choices);
    container->path = path_join(workspace, found.items[0]);
    return 0;
}

int devcontainer_read(struct devcontainer *container, const char *named, struct error *error)
{
    container->path = named ? io_real_path(named) : NULL;
    int result = named ? 0 : find_file(container, error);
    if (result == 0)
        result = policy_files_read(container->path, &container->text, error);
    if (result == 0 && container->text.length > MAX_FILE_KB << 10)
        return error_message(error, EFBIG, "%s is larger than %d KB", container->path, MAX_FILE_KB);
    struct import_source source = { container->path, buffer_text(&container->text),
                                    .size = container->text.length };
    if (result == 0)
        result = import_parse(&source, &container->file, error);
    if (result == 0 && json_object_object_get(container->file, "dockerComposeFile"))
        return error_message(error, ENOTSUP,
                             "%s uses Docker Compose, but a system is a single image. Make it "
                             "from the main service's image with --from, and start the others "
                             "inside it with `service` lines, such as `service redis-server`",
                             container->path);
    return result;
}

void devcontainer_read_label(struct devcontainer *container, bool has_file)
{
    struct json_object *labels = json_get(
        json_get(container->job->settings, "config", json_type_object), "Labels", json_type_object);
    const char *text = json_get_name(labels, LABEL) ?: "[]";
    AUTO_JSON struct json_object *label =
        strlen(text) > MAX_FILE_KB << 10 ? NULL : json_tokener_parse(*text ? text : "[]");
    bool is_list = json_object_is_type(label, json_type_array);
    size_t count = is_list ? json_object_array_length(label) : 1;
    container->layers = json_object_new_array();
    for (size_t i = 0; i < count; i++) {
        struct json_object *layer = is_list ? json_object_array_get_idx(label, i) : label;
        bool is_file = has_file && i + 1 == count && !json_get_name(layer, "id");
        if (!json_object_is_type(layer, json_type_object))
            devcontainer_fail(container, NULL, LABEL, "must be a list of objects, of up to 512 KB");
        else if (!is_file)
            json_object_array_add(container->layers, json_object_get(layer));
    }
    json_object_array_add(container->layers, json_object_get(container->file));
}

static bool holds(struct json_object *outer, const struct json_object *inner)
{
    if (!json_object_is_type(outer, json_type_object))
        return false;
    bool found = outer == inner;
    FOR_EACH_JSON_MEMBER (at, outer)
        found = found || holds(lh_entry_v(at), inner);
    return found;
}

void devcontainer_fail(struct devcontainer *container, struct json_object *object, const char *key,
                       const char *problem)
{
    struct error *error = container->job->error;
    const char *text = buffer_text(&container->text);
    AUTO_FREE char *quoted = string_format("\"%s\"", key);
    const char *found = strstr(text, quoted) ?: text;
    size_t line = 1;
    for (const char *at = text; at < found; at++)
        line += *at == '\n';
    if (container->result < 0)
        return;
    container->result =
        holds(container->file, object)
            ? error_message(error, EINVAL, "%s:%zu: %s %s", container->path, line, quoted, problem)
            : error_message(error, EINVAL, "in the image's metadata, %s %s", quoted, problem);
}

struct json_object *devcontainer_get(struct devcontainer *container, struct json_object *object,
                                     const char *key, enum json_type type)
{
    struct json_object *value = json_object_object_get(object, key);
    if (!value || json_object_is_type(value, type))
        return value;
    devcontainer_fail(container, object, key,
                      type == json_type_array    ? "must be a list"
                      : type == json_type_object ? "must be an object"
                                                 : "must be a string");
    return NULL;
}

struct json_object *devcontainer_last(const struct devcontainer *container, const char *key)
{
    struct json_object *value = NULL;
    for (size_t i = 0; i < json_object_array_length(container->layers); i++)
        value =
            json_object_object_get(json_object_array_get_idx(container->layers, i), key) ?: value;
    return value;
}

void devcontainer_tell_ignored(const struct devcontainer *container)
{
    AUTO_STRINGS struct string_list ignored = { 0 };
    AUTO_BUFFER struct buffer text = { 0 };
    for (size_t i = 0; i < json_object_array_length(container->layers); i++) {
        struct json_object *layer = json_object_array_get_idx(container->layers, i);
        FOR_EACH_JSON_MEMBER (at, layer) {
            if (ignored.count == MAX_IGNORED_NAMED)
                break;
            const char *key = lh_entry_k(at);
            AUTO_FREE char *word = string_format(" %s ", key);
            if (strstr(handled_keys, word) || string_list_contains(&ignored, key))
                continue;
            buffer_add_format(&text, "%s%.40s", ignored.count ? ", " : "", key);
            string_list_add(&ignored, key);
        }
    }
    if (ignored.count)
        notice_print("these settings have no effect in a system: %s", text.data);
}

static void print_safe(const char *indent, const char *text)
{
    AUTO_FREE char *safe = text_safe(text);
    printf("%s%s\n", indent, safe);
}

bool devcontainer_ask(const char *statement, const struct string_list *details,
                      const char *question)
{
    print_safe("", statement);
    for (size_t i = 0; details && i < details->count; i++)
        print_safe("    ", details->items[i]);
    if (isatty(STDIN_FILENO) && isatty(STDOUT_FILENO))
        return confirm("%s", question);
    printf("%s No, since there is no terminal to ask on.\n", question);
    fflush(stdout);
    return false;
}
