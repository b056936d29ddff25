#include "tui/image/devcontainer_system.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "tui/image/devcontainer.h"
#include "tui/image/image_system.h"
#include "tui/image/image_user.h"

enum { MAX_PORTS = 100 };

static bool needs_same_port(const struct devcontainer *container, const char *port)
{
    struct json_object *all = json_get(container->file, "portsAttributes", json_type_object);
    return json_get_bool(json_get(all, port, json_type_object), "requireLocalPort");
}

/* A run does not start if a fixed port is taken, for example by another run. So the host's port is
 * any free one, unless the project's own file fixes it. `ports` maps the run's ports to the
 * host's. */
static void add_port(struct devcontainer *container, struct json_object *layer, const char *key,
                     struct json_object *value, struct json_object *ports)
{
    const char *written = json_object_get_string(value) ?: "null";
    AUTO_FREE char *copy = string_copy(written);
    char *port = copy;
    if (text_starts(port, "localhost:") || text_starts(port, "127.0.0.1:"))
        port = strchr(port, ':') + 1;
    if (text_ends(port, "/tcp"))
        *strrchr(port, '/') = 0;
    const char *host = text_equal(key, "appPort") && strchr(port, ':') ? strsep(&port, ":") : NULL;
    int64_t number;
    if (!number_parse(port, 1, UINT16_MAX, &number) ||
        (host && !number_parse(host, 1, UINT16_MAX, &number)))
        notice_print("the port %.60s is left out: only a TCP port of the run can be published",
                     written);
    else if (json_object_object_length(ports) == MAX_PORTS)
        devcontainer_fail(container, layer, key, "has more than 100 ports");
    else
        json_set_text(ports, port, host ?: needs_same_port(container, port) ? port : "auto");
}

static void add_ports(struct devcontainer *container)
{
    AUTO_JSON struct json_object *ports = json_object_new_object();
    for (size_t i = 0; i < json_object_array_length(container->layers); i++) {
        struct json_object *layer = json_object_array_get_idx(container->layers, i);
        struct json_object *list =
            devcontainer_get(container, layer, "forwardPorts", json_type_array);
        for (size_t k = 0; list && k < json_object_array_length(list); k++)
            add_port(container, layer, "forwardPorts", json_object_array_get_idx(list, k), ports);
    }
    struct json_object *own = json_object_object_get(container->file, "appPort");
    bool is_list = json_object_is_type(own, json_type_array);
    for (size_t k = 0; own && k < (is_list ? json_object_array_length(own) : 1); k++)
        add_port(container, container->file, "appPort",
                 is_list ? json_object_array_get_idx(own, k) : own, ports);
    FOR_EACH_JSON_MEMBER (at, ports)
        string_list_give(&container->job->policy,
                         string_format("publish %s:%s", json_object_get_string(lh_entry_v(at)),
                                       (const char *)lh_entry_k(at)));
}

static void find_user(struct devcontainer *container)
{
    struct json_object *user =
        devcontainer_last(container, "remoteUser") ?: devcontainer_last(container, "containerUser");
    container->user = devcontainer_expand(container, json_object_get_string(user), "remoteUser");
    container->user_home = image_user_home(container->job, container->user);
}

static int fill(struct image_job *job, void *data)
{
    struct devcontainer *container = data;
    container->job = job;
    devcontainer_find_folders(container);
    int result = devcontainer_initialize(container) ?: devcontainer_make_image(container);
    if (result < 0)
        return result;
    devcontainer_tell_ignored(container);
    devcontainer_read_run_args(container);
    find_user(container);
    devcontainer_set_variables(container);
    if (container->result == 0)
        container->result = image_user_add_tools(job, container->user_home);
    add_ports(container);
    devcontainer_add_mounts(container);
    devcontainer_add_lifecycle(container);
    return container->result;
}

static void devcontainer_release(struct devcontainer *container)
{
    free(container->path);
    buffer_release(&container->text);
    json_release(&container->file);
    json_release(&container->layers);
    free(container->folder);
    free(container->mount);
    free(container->mounted);
    string_list_release(&container->linked);
    string_list_release(&container->workspace_volumes);
    free(container->user);
    free(container->user_home);
    string_list_release(&container->given);
    string_list_release(&container->withheld);
    string_list_release(&container->container_values);
    string_list_release(&container->container_words);
}

int devcontainer_system_create(const struct project *project,
                               const struct devcontainer_request *request, struct error *error)
{
    AUTO(devcontainer_release)
    struct devcontainer container = { .project = project, .may_build = request->may_build };
    int result = devcontainer_read(&container, request->file, error);
    if (result < 0)
        return result;
    bool is_inside = path_within(container.path, project->workspace);
    const char *description = container.path + (is_inside ? strlen(project->workspace) + 1 : 0);
    result = image_system_make(project, request->name, description, fill, &container, error);
    if (result == 0 && container.has_creation_commands)
        result = devcontainer_finish_creation(project, request->name, error);
    return result;
}
