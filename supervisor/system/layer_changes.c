#include "supervisor/system/layer_changes.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/system/layer_merge.h"
#include "supervisor/system/layer_view.h"

#include <fcntl.h>
#include <inttypes.h>
#include <linux/limits.h>

enum {
    MAX_PATHS_SIZE = 64 << 20,
    MAX_SAVED_SIZE = 256 << 20,
    MAX_PACKAGE_FILE_SIZE = 32 << 20,
    MAX_JOB_INPUT_SIZE = 128 << 20,
    MAX_COMPARED_SIZE = 32 << 20,
};

struct change_search {
    struct layer_view upper;
    struct layer_view lower;
    struct tree_walk walk;
    size_t hidden_from; /* the depth from which the upper tree hides all of the lower, or 0 */
    bool on_host;
    struct buffer package_files;
    struct layer_changes *changes;
};

static bool has_same_content(const struct view_entry *old, const struct view_entry *new,
                             const char *name)
{
    if (S_ISLNK(new->info.st_mode)) {
        char before[PATH_MAX] = "", after[PATH_MAX] = "";
        return readlinkat(old->folder, name, before, sizeof before - 1) > 0 &&
               readlinkat(new->folder, name, after, sizeof after - 1) > 0 &&
               text_equal(before, after);
    }
    AUTO_BUFFER struct buffer before = { 0 }, after = { 0 };
    return new->info.st_size <=
                   MAX_COMPARED_SIZE &&view_entry_read(old, name, MAX_COMPARED_SIZE, &before) ==
               0 &&
           view_entry_read(new, name, MAX_COMPARED_SIZE, &after) == 0 &&
           before.length ==
               after.length &&memcmp(buffer_text(&before), buffer_text(&after), after.length) == 0;
}

static bool is_unchanged(const struct change_search *search, const struct view_entry *old,
                         const struct view_entry *new, const char *name)
{
    mode_t differing = old->info.st_mode ^ new->info.st_mode;
    if (!S_ISDIR(new->info.st_mode))
        return !differing &&
               old->info.st_size == new->info.st_size &&has_same_content(old, new, name);
    /* A run sees the host's folders as its own, and layer_make_readable has added to the mode. */
    bool is_hosts = search->on_host && old->tree == search->lower.layer_count;
    return !(differing & ~(mode_t)(is_hosts ? S_IRWXU | S_ISGID : S_IRUSR | S_IXUSR));
}

static void add_package_file(struct change_search *search, const struct view_entry *old,
                             const struct view_entry *new, const char *name)
{
    AUTO_BUFFER struct buffer before = { 0 }, after = { 0 };
    bool failed = (old && view_entry_read(old, name, MAX_PACKAGE_FILE_SIZE, &before) < 0) ||
                  (new &&view_entry_read(new, name, MAX_PACKAGE_FILE_SIZE, &after) < 0);
    if (!failed)
        package_job_add_file(&search->package_files, search->walk.path.data, &before, &after);
}

/* Either entry may be NULL. */
static void add_change(struct change_search *search, const struct view_entry *old,
                       const struct view_entry *new, const char *name)
{
    struct layer_changes *changes = search->changes;
    const struct buffer *path = &search->walk.path;
    bool is_cache = layer_path_is_cache(path->data);
    ++*(is_cache ? &changes->caches
        : !old   ? &changes->added
        : !new   ? &changes->deleted
                 : &changes->modified);
    if (search->package_files.length < MAX_JOB_INPUT_SIZE && package_manager_of(path->data))
        add_package_file(search, old, new, name);
    if (path->length >= PATH_MAX || changes->paths.length >= MAX_PATHS_SIZE) {
        changes->omitted++;
        return;
    }
    AUTO_JSON struct json_object *line = json_object_new_object();
    json_set_text(line, "path", path->data);
    json_set_text(line, "change", !old ? "added" : !new ? "deleted" : "modified");
    json_set_bool(line, "directory", S_ISDIR((new ?: old)->info.st_mode));
    json_set_bool(line, "cache", is_cache);
    json_add_line(&changes->paths, line);
}

static void descend(struct change_search *search)
{
    struct string_list names = { 0 };
    layer_view_list(&search->upper, &names);
    if (search->hidden_from)
        layer_view_list(&search->lower, &names);
    tree_walk_descend(&search->walk, &names);
}

static void compare_entry(struct change_search *search, const char *name)
{
    struct view_entry old, new;
    bool existed = layer_view_has(&search->lower, name, &old);
    bool exists = layer_view_has(&search->upper, name, &new);
    if (existed && exists && is_unchanged(search, &old, &new, name))
        search->changes->rewritten += !S_ISDIR(new.info.st_mode);
    else if (existed || exists)
        add_change(search, existed ? &old : NULL, exists ? &new : NULL, name);
    if (!(existed && S_ISDIR(old.info.st_mode)) && !(exists && S_ISDIR(new.info.st_mode)))
        return;
    if (layer_view_enter(&search->upper, name) && !search->hidden_from)
        search->hidden_from = search->walk.depth + 1;
    layer_view_enter(&search->lower, name);
    descend(search);
}

int layer_changes_find(const char *upper, const struct string_list *beneath, const char *base_tree,
                       struct launcher *launcher, struct layer_changes *changes)
{
    struct change_search search = {
        .upper = layer_view_open(&(struct string_list){ (char *[]){ (char *)upper }, 1 }, NULL),
        .lower = layer_view_open(beneath, base_tree ?: "/"),
        .on_host = !base_tree,
        .changes = changes,
    };
    descend(&search);
    while (search.walk.depth) {
        const char *name = tree_walk_next(&search.walk);
        if (name) {
            compare_entry(&search, name);
        } else if (search.walk.depth) {
            layer_view_leave(&search.upper);
            layer_view_leave(&search.lower);
            if (search.walk.depth < search.hidden_from)
                search.hidden_from = 0;
        }
    }
    package_job_run(launcher, &search.package_files, &changes->packages);
    int result = search.upper.failure ?: search.lower.failure;
    layer_view_release(&search.upper);
    layer_view_release(&search.lower);
    tree_walk_release(&search.walk);
    buffer_release(&search.package_files);
    return result;
}

bool layer_changes_matter(const struct layer_changes *changes)
{
    return changes->added || changes->modified || changes->deleted;
}

const char *package_change_verb(const struct package_change *change)
{
    return !change->before ? "installed" : !change->after ? "removed" : "changed";
}

char *package_change_describe(const struct package_change *change)
{
    return string_format("%s %s%s%s", change->name, change->before ?: "",
                         change->before && change->after ? " -> " : "", change->after ?: "");
}

static void describe_packages(struct buffer *out, const struct package_changes *packages,
                              const char *verb, size_t most)
{
    size_t count = 0;
    for (size_t i = 0; i < packages->count; i++) {
        const struct package_change *change = &packages->items[i];
        if (!text_equal(package_change_verb(change), verb) || count++ >= most)
            continue;
        AUTO_FREE char *text = package_change_describe(change);
        buffer_add_format(out, "%s %s", count > 1 ? "," : verb, text);
        if (text_equal(change->manager, "npm") || text_equal(change->manager, "pip"))
            buffer_add_format(out, " (%s)", change->manager);
    }
    if (count > most && most)
        buffer_add_format(out, " and %zu more", count - most);
    if (count && most)
        buffer_add_text(out, "; ");
}

char *layer_changes_describe(const struct layer_changes *changes, size_t most)
{
    static const char *const labels[] = { "added", "modified", "deleted", "in caches and logs" };
    const int64_t counts[] = { changes->added, changes->modified, changes->deleted,
                               changes->caches };
    struct buffer text = { 0 };
    describe_packages(&text, &changes->packages, "installed", most);
    describe_packages(&text, &changes->packages, "changed", most);
    describe_packages(&text, &changes->packages, "removed", most);
    bool first = true;
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        const char *noun = !first ? "" : counts[i] == 1 ? " path" : " paths";
        if (counts[i])
            buffer_add_format(&text, "%s%" PRId64 "%s %s", first ? "" : ", ", counts[i], noun,
                              labels[i]);
        first &= !counts[i];
    }
    if (first)
        buffer_add_text(&text, "no change");
    return buffer_take(&text);
}

struct json_object *layer_changes_to_json(const struct layer_changes *changes)
{
    struct json_object *object = json_object_new_object(), *packages = json_object_new_array();
    json_object_object_add(object, "packages", packages);
    for (size_t i = 0; i < changes->packages.count; i++) {
        const struct package_change *change = &changes->packages.items[i];
        struct json_object *item = json_object_new_object();
        json_set_text(item, "manager", change->manager);
        json_set_text(item, "name", change->name);
        json_set_text(item, "before", change->before);
        json_set_text(item, "after", change->after);
        json_object_array_add(packages, item);
    }
    json_set_int(object, "added", changes->added);
    json_set_int(object, "modified", changes->modified);
    json_set_int(object, "deleted", changes->deleted);
    json_set_int(object, "caches", changes->caches);
    json_set_int(object, "omitted", changes->omitted);
    return object;
}

/* The first line has all but the paths, and says how many bytes of those follow. */
int layer_changes_save(int folder, const char *path, const struct layer_changes *changes)
{
    AUTO_JSON struct json_object *head = layer_changes_to_json(changes);
    AUTO_BUFFER struct buffer text = { 0 };
    json_set_int(head, "format", SYSTEM_FORMAT);
    json_set_text(head, "layer", changes->layer.text);
    json_set_int(head, "paths_size", (int64_t)changes->paths.length);
    json_add_line(&text, head);
    buffer_add_text(&text, buffer_text(&changes->paths));
    return io_write_file(folder, path, text.data, text.length, 0600);
}

int layer_changes_load(int folder, const char *path, struct layer_changes *changes)
{
    int result = io_read_file(folder, path, MAX_SAVED_SIZE, &changes->paths);
    const char *text = buffer_text(&changes->paths), *end = strchr(text, '\n');
    if (result < 0 || !end)
        return result ?: -EBADMSG;
    AUTO_JSON struct json_object *head = json_parse_line(text, (size_t)(end - text));
    buffer_drop(&changes->paths, (size_t)(end - text) + 1);
    if (json_get_int(head, "format") != SYSTEM_FORMAT ||
        json_get_int(head, "paths_size") != (int64_t)changes->paths.length ||
        !layer_id_parse(json_get_name(head, "layer"), &changes->layer))
        return -EBADMSG;
    struct json_object *packages = json_get(head, "packages", json_type_array);
    for (size_t i = 0; packages && i < json_object_array_length(packages); i++) {
        struct json_object *item = json_object_array_get_idx(packages, i);
        struct package_change change = { json_get_text(item, "manager") ?: string_copy(""),
                                         json_get_text(item, "name") ?: string_copy(""),
                                         json_get_text(item, "before"),
                                         json_get_text(item, "after") };
        package_changes_add(&changes->packages, change);
    }
    changes->added = json_get_int(head, "added");
    changes->modified = json_get_int(head, "modified");
    changes->deleted = json_get_int(head, "deleted");
    changes->caches = json_get_int(head, "caches");
    changes->omitted = json_get_int(head, "omitted");
    return 0;
}

void layer_changes_release(struct layer_changes *changes)
{
    package_changes_release(&changes->packages);
    buffer_release(&changes->paths);
    *changes = (struct layer_changes){ 0 };
}
