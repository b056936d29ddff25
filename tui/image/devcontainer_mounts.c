/* devcontainer_mounts.c - the workspace folder and the mounts of a dev container. In a run every
 * host path is where the host has it, so a mount's target becomes a symlink to that. */
#include "tui/image/devcontainer.h"

#include "policies/import/import.h"
#include "policies/parse/tokens.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/xdg_dirs.h"
#include "supervisor/sandbox/plan/plan.h"
#include "tui/image/image_tree.h"

#include <sys/stat.h>

enum { MAX_MOUNTS = 100 };

/* Whether the path overlaps a folder where a run does not see the image's files. */
static bool is_covered(const struct devcontainer *container, const char *path)
{
    const struct project *project = container->project;
    const char *const covered[] = {
        project->home, project->workspace, "/tmp", "/var/tmp", "/proc", "/sys", "/dev",
        "/run",        "/var/run"
    };
    for (size_t i = 0; i < COUNT_OF(covered); i++)
        if (path_within(path, covered[i]) || path_within(covered[i], path))
            return true;
    return false;
}

/* The path by which a run reaches this host path. It must also work in a worktree. */
static char *path_in_run(const struct devcontainer *container, const char *path)
{
    const char *workspace = container->project->workspace;
    if (!path_within(path, workspace))
        return string_copy(path);
    return string_format(SYSTEM_WORKSPACE_LINK "%s", path + strlen(workspace));
}

static void link_target(struct devcontainer *container, const char *target, const char *source)
{
    AUTO_FREE char *in_run = path_in_run(container, source);
    AUTO_FREE char *on_host = is_covered(container, target) ? io_real_path(target) : NULL;
    if (container->result < 0 || text_equal(on_host ?: target, source))
        return;
    string_list_add(&container->linked, target);
    if (on_host)
        notice_print("%s cannot be put at %s, so a run has it only at its own path", source,
                     target);
    else
        container->result = image_tree_add_link(container->job, target, in_run);
}

/* An absolute, clean path from a field of a mount; or NULL. The caller frees it. */
static char *mount_path(struct devcontainer *container, struct json_object *fields, const char *key)
{
    AUTO_FREE char *text = devcontainer_expand(container, json_get_name(fields, key), "a mount");
    return text && *text == '/' ? path_clean("/", text) : NULL;
}

static char *mount_source(struct devcontainer *container, struct json_object *fields)
{
    AUTO_FREE char *path = mount_path(container, fields, "source");
    return path ? io_real_path(path) : NULL;
}

static bool is_bind(struct json_object *fields)
{
    return text_equal(json_get_name(fields, "type"), "bind");
}

void devcontainer_find_folders(struct devcontainer *container)
{
    const char *workspace = container->project->workspace;
    struct json_object *file = container->file;
    AUTO_FREE char *folder = devcontainer_text(container, file, "workspaceFolder");
    if (folder && *folder != '/')
        devcontainer_fail(container, file, "workspaceFolder", "must be an absolute path");
    AUTO_FREE char *usual = path_join("/workspaces", path_name(workspace));
    container->folder = folder ? path_clean("/", folder) : NULL;

    AUTO_JSON struct json_object *fields =
        import_mount_fields(json_object_object_get(file, "workspaceMount"));
    AUTO_FREE char *target = mount_path(container, fields, "target");
    AUTO_FREE char *source = mount_source(container, fields);
    if (source && !path_within(source, workspace))
        notice_print("workspaceMount names %s, but a run gets only the workspace", source);
    if (target && source && !text_equal(source, "/") && path_within(workspace, source)) {
        container->mount = string_format("%s%s", target, workspace + strlen(source));
    } else if (target) {
        container->mount = TAKE(target);
        container->mounted = source && path_within(source, workspace) ? TAKE(source) : NULL;
    } else {
        bool is_usual = !folder || path_within(container->folder, usual) ||
                        path_within(usual, container->folder);
        container->mount = string_copy(is_usual ? usual : container->folder);
    }
    container->mounted = container->mounted ?: string_copy(workspace);
    container->folder = container->folder ?: string_copy(container->mount);
}

static bool is_gatehouses(const char *path)
{
    AUTO_STRINGS struct string_list folders = { 0 };
    xdg_dir_add_forbidden(&folders);
    for (size_t i = 0; i < folders.count; i++)
        if (path_within(path, folders.items[i]))
            return true;
    return false;
}

static bool agree_to_mount(struct devcontainer *container, const char *source, bool read_only)
{
    struct stat info;
    if (stat(source, &info) < 0 || is_gatehouses(source)) {
        notice_print("the mount of %s is left out: %s", source,
                     is_gatehouses(source) ? "no run may reach that" : strerror(errno));
        return false;
    }
    bool is_socket = S_ISSOCK(info.st_mode);
    AUTO_BUFFER struct buffer line = { 0 };
    buffer_add_format(&line, "allow %s ", is_socket ? "connect" : read_only ? "read" : "write");
    token_quote_path(&line, source, container->project->home);
    AUTO_STRINGS struct string_list lines = { 0 };
    string_list_add(&lines, line.data);
    AUTO_FREE char *statement =
        is_socket ? string_copy("The dev container mounts a socket. What listens there acts "
                                "outside the sandbox, and an engine's socket gives away the whole "
                                "machine.")
                  : string_format("The dev container mounts a path from outside the project. All "
                                  "that runs in it could read what is there, even credentials that "
                                  "are otherwise guarded%s. The agent's login and your git "
                                  "settings need no mount.",
                                  read_only ? "" : ", and change settings that your programs obey");
    if (!devcontainer_ask(statement, &lines, "Add this rule to every run in the system?"))
        return false;
    string_list_add(&container->job->policy, line.data);
    return true;
}

/* Translates a path below the workspace's mount target to one that works in a run, even if the
 * target's symlink cannot be made. */
static char *path_in_mount(const struct devcontainer *container, const char *path)
{
    if (!is_covered(container, container->mount) || !path_within(path, container->mount))
        return string_copy(path);
    AUTO_FREE char *in_run = path_in_run(container, container->mounted);
    return string_format("%s%s", in_run, path + strlen(container->mount));
}

/* No mount may hide a part of the workspace, because the guarded files are there. */
static void add_mount_in_workspace(struct devcontainer *container, const char *target,
                                   struct json_object *fields)
{
    AUTO_FREE char *there =
        string_format("%s%s", container->mounted, target + strlen(container->mount));
    if (is_bind(fields)) {
        AUTO_FREE char *source = mount_source(container, fields);
        if (!text_equal(source, there))
            notice_print("the mount at %s is left out: the workspace is there", target);
        return;
    }
    notice_print("the volume at %s is the workspace's own folder, which the host shares", target);
    string_list_give(&container->workspace_volumes, path_in_mount(container, target));
}

static void add_mount(struct devcontainer *container, const char *target,
                      struct json_object *fields)
{
    if (path_within(target, container->mount)) {
        add_mount_in_workspace(container, target, fields);
        return;
    }
    if (path_within(container->mount, target)) {
        notice_print("the mount at %s is left out: the workspace is in it", target);
        return;
    }
    for (size_t i = 0; i < container->linked.count; i++) {
        if (!path_within(target, container->linked.items[i]))
            continue;
        notice_print("the mount at %s is left out: it lies within another", target);
        return;
    }
    /* A system keeps its files anyway, so a volume is only a folder. */
    if (!is_bind(fields)) {
        if (!is_covered(container, target))
            container->result = image_tree_add_folder(container->job, target);
        return;
    }
    AUTO_FREE char *source = mount_source(container, fields);
    if (!source) {
        notice_print("the mount at %s is left out: its source is no absolute path", target);
        return;
    }
    bool read_only = import_mount_is_read_only(fields);
    bool in_project = path_within(source, container->project->workspace);
    if (in_project && read_only)
        notice_print("the mount at %s is as writable as the rest of the workspace", target);
    if (in_project || agree_to_mount(container, source, read_only))
        link_target(container, target, source);
}

void devcontainer_add_mounts(struct devcontainer *container)
{
    AUTO_JSON struct json_object *by_target = json_object_new_object();
    for (size_t i = 0; i < json_object_array_length(container->layers); i++) {
        struct json_object *layer = json_object_array_get_idx(container->layers, i);
        struct json_object *mounts = devcontainer_get(container, layer, "mounts", json_type_array);
        for (size_t k = 0; mounts && k < json_object_array_length(mounts); k++) {
            AUTO_JSON struct json_object *fields =
                import_mount_fields(json_object_array_get_idx(mounts, k));
            AUTO_FREE char *target = mount_path(container, fields, "target");
            if (!target)
                devcontainer_fail(container, layer, "mounts", "needs an absolute target for each");
            else if (json_object_object_length(by_target) == MAX_MOUNTS)
                devcontainer_fail(container, layer, "mounts", "has more than 100 of them");
            else
                json_object_object_add(by_target, target, TAKE(fields));
        }
    }
    FOR_EACH_JSON_MEMBER (at, by_target)
        if (container->result == 0)
            add_mount(container, lh_entry_k(at), lh_entry_v(at));
    link_target(container, container->mount, container->mounted);

    AUTO_JSON struct json_object *workspace =
        import_mount_fields(json_object_object_get(container->file, "workspaceMount"));
    if (import_mount_is_read_only(workspace))
        string_list_add(&container->job->policy, "deny write $WORKSPACE");
}

char *devcontainer_working_folder(const struct devcontainer *container)
{
    return path_in_mount(container, container->folder);
}
