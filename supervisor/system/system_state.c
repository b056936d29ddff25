#include "supervisor/system/system_state.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>

#define STATE_FILE "state.json"
#define SPARE_FILE "state.spare"

enum { MAX_STATE_SIZE = 64 << 20 };

bool layer_id_parse(const char *text, struct layer_id *id)
{
    size_t length = sizeof id->text - 1;
    if (!text || strspn(text, "0123456789abcdef") != length || text[length])
        return false;
    memcpy(id->text, text, sizeof id->text);
    return true;
}

void layer_stack_add(struct layer_stack *stack, struct system_layer layer)
{
    stack->layers = memory_resize(stack->layers, stack->count + 1, sizeof layer);
    stack->layers[stack->count++] = layer;
}

void layer_stack_unsquash(struct layer_stack *stack, size_t index)
{
    struct layer_id squashed = stack->layers[index].squashed;
    for (size_t i = 0; i < stack->count && squashed.text[0]; i++)
        if (text_equal(stack->layers[i].squashed.text, squashed.text))
            stack->layers[i].squashed = (struct layer_id){ "" };
}

void layer_stack_remove(struct layer_stack *stack, size_t index)
{
    layer_stack_unsquash(stack, index);
    stack->count--;
    memmove(stack->layers + index, stack->layers + index + 1,
            (stack->count - index) * sizeof *stack->layers);
}

ssize_t layer_stack_find(const struct layer_stack *stack, const struct layer_id *id)
{
    for (size_t i = 0; i < stack->count; i++)
        if (text_equal(stack->layers[i].id.text, id->text))
            return (ssize_t)i;
    return -1;
}

struct layer_stack layer_stack_copy(const struct layer_stack *stack)
{
    struct layer_stack copy = *stack;
    copy.layers =
        stack->count ? memory_copy(stack->layers, stack->count * sizeof *stack->layers) : NULL;
    return copy;
}

size_t layer_stack_tree_end(const struct layer_stack *stack, size_t index)
{
    const char *squashed = stack->layers[index++].squashed.text;
    while (*squashed && index < stack->count &&
           text_equal(stack->layers[index].squashed.text, squashed))
        index++;
    return index;
}

size_t layer_stack_depth(const struct layer_stack *stack)
{
    size_t depth = 0;
    for (size_t i = 0; i < stack->count; i = layer_stack_tree_end(stack, i))
        depth++;
    return depth;
}

char *layer_tree_path(const char *folder, const struct layer_id *id)
{
    return string_format("%s/layers/%s/tree", folder, id->text);
}

void layer_stack_add_trees(const struct layer_stack *stack, const char *folder,
                           struct string_list *trees)
{
    const struct layer_id *above = NULL;
    for (size_t i = stack->count; i-- > 0;) {
        const struct system_layer *layer = &stack->layers[i];
        const struct layer_id *id = layer->squashed.text[0] ? &layer->squashed : &layer->id;
        if (!above || !text_equal(above->text, id->text))
            string_list_give(trees, layer_tree_path(folder, id));
        above = id;
    }
}

/* A layer is "ID RUN PATHS caches|all SQUASHED", where the last may be "-". Every start reads all
 * layers of all snapshots, and a string parses several times faster than an object. */
struct json_object *layer_stack_to_json(const struct layer_stack *stack)
{
    struct json_object *layers = json_object_new_array();
    for (size_t i = 0; i < stack->count; i++) {
        const struct system_layer *layer = &stack->layers[i];
        AUTO_FREE char *text =
            string_format("%s %" PRId64 " %" PRId64 " %s %s", layer->id.text, layer->run,
                          layer->paths, layer->only_caches ? "caches" : "all",
                          layer->squashed.text[0] ? layer->squashed.text : "-");
        json_object_array_add(layers, json_from_text(text));
    }
    return layers;
}

static bool parse_layer(char *text, struct system_layer *layer)
{
    const char *id = strsep(&text, " "), *run = strsep(&text, " "), *paths = strsep(&text, " ");
    *layer = (struct system_layer){ .only_caches = text_equal(strsep(&text, " "), "caches") };
    return text && layer_id_parse(id, &layer->id) && number_parse(run, 0, INT64_MAX, &layer->run) &&
           number_parse(paths, 0, INT64_MAX, &layer->paths) &&
           (text_equal(text, "-") || layer_id_parse(text, &layer->squashed));
}

bool layer_stack_from_json(struct json_object *layers, struct layer_stack *stack)
{
    for (size_t i = 0; layers && i < json_object_array_length(layers); i++) {
        AUTO_FREE char *text = json_to_text(json_object_array_get_idx(layers, i));
        struct system_layer layer;
        if (!parse_layer(text, &layer))
            return false;
        layer_stack_add(stack, layer);
    }
    return layers;
}

void layer_stack_release(struct layer_stack *stack)
{
    free(stack->layers);
    *stack = (struct layer_stack){ 0 };
}

int system_state_lock(const char *folder, struct error *error)
{
    for (;;) {
        AUTO_FD int fd = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
        struct stat locked, named;
        if (fd < 0 || TEMP_FAILURE_RETRY(flock(fd, LOCK_EX)) < 0 || fstat(fd, &locked) < 0)
            return error_errno(error, errno, "cannot lock %s", folder);
        /* Whoever had the lock may have removed the system. */
        if (stat(folder, &named) == 0 && named.st_ino == locked.st_ino)
            return fd_take(&fd);
    }
}

static bool parse_snapshots(struct json_object *list, struct system_state *state)
{
    for (size_t i = 0; list && i < json_object_array_length(list); i++) {
        struct json_object *item = json_object_array_get_idx(list, i);
        const char *label = json_get_name(item, "label");
        AUTO_STACK struct layer_stack stack = { 0 };
        if (!label || !layer_stack_from_json(json_get(item, "layers", json_type_array), &stack))
            return false;
        system_state_add_snapshot(state, label, &stack);
        state->snapshots[i].created_ms = json_get_int(item, "created_ms");
    }
    return list;
}

static bool parse_state(struct json_object *object, struct system_state *state)
{
    const char *base = json_get_name(object, "base");
    state->name = json_get_text(object, "name");
    state->project = json_get_text(object, "project");
    state->base = text_equal(base, "image") ? SYSTEM_BASE_IMAGE : SYSTEM_BASE_HOST;
    state->description = json_get_text(object, "description");
    state->created_ms = json_get_int(object, "created_ms");
    json_get_strings(object, "policy", &state->policy);
    return json_get_int(object, "format") == SYSTEM_FORMAT && state->name && state->project &&
           state->description && (text_equal(base, "image") || text_equal(base, "host")) &&
           layer_stack_from_json(json_get(object, "layers", json_type_array), &state->stack) &&
           parse_snapshots(json_get(object, "snapshots", json_type_array), state);
}

static int state_error(int folder, int code, const char *problem, struct error *error)
{
    AUTO_FREE char *path = io_real_path(fd_path(folder).text);
    return error_message(error, code, "%s/" STATE_FILE ": %s", path, problem);
}

int system_state_read(int folder, struct system_state *state, struct error *error)
{
    AUTO_BUFFER struct buffer text = { 0 };
    int result = io_read_file(folder, STATE_FILE, MAX_STATE_SIZE, &text);
    if (result < 0)
        return state_error(folder, EIO, strerror(-result), error);
    AUTO_JSON struct json_object *object =
        json_parse_line(buffer_text(&text), strcspn(buffer_text(&text), "\n"));
    if (json_get_int(object, "format") > SYSTEM_FORMAT)
        return state_error(folder, EPROTO, "a newer gatehouse wrote it; upgrade this one", error);
    system_state_release(state);
    return parse_state(object, state) ? 0 : state_error(folder, EBADMSG, "it is damaged", error);
}

static void format_state(const struct system_state *state, struct buffer *out)
{
    AUTO_JSON struct json_object *object = json_object_new_object();
    struct json_object *snapshots = json_object_new_array();
    json_set_int(object, "format", SYSTEM_FORMAT);
    json_set_text(object, "name", state->name);
    json_set_text(object, "project", state->project);
    json_set_text(object, "base", state->base == SYSTEM_BASE_IMAGE ? "image" : "host");
    json_set_text(object, "description", state->description);
    json_set_strings(object, "policy", &state->policy);
    json_set_int(object, "created_ms", state->created_ms);
    json_object_object_add(object, "layers", layer_stack_to_json(&state->stack));
    json_object_object_add(object, "snapshots", snapshots);
    for (size_t i = 0; i < state->snapshot_count; i++) {
        struct json_object *item = json_object_new_object();
        json_set_text(item, "label", state->snapshots[i].label);
        json_set_int(item, "created_ms", state->snapshots[i].created_ms);
        json_object_object_add(item, "layers", layer_stack_to_json(&state->snapshots[i].stack));
        json_object_array_add(snapshots, item);
    }
    json_add_line(out, object);
}

static int overwrite(int folder, const char *name, const struct buffer *text)
{
    AUTO_FD int fd = openat(folder, name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    int result = fd < 0 ? -errno : io_write_all(fd, text->data, text->length);
    if (result == 0 && (ftruncate(fd, (off_t)text->length) < 0 || fdatasync(fd) < 0))
        result = -errno;
    return result;
}

/* The two files trade places, so the next write reuses the old one's blocks. That lets a snapshot
 * be removed when the disk is full. */
int system_state_write(int folder, const struct system_state *state, struct error *error)
{
    AUTO_BUFFER struct buffer text = { 0 };
    format_state(state, &text);
    bool is_first = faccessat(folder, STATE_FILE, F_OK, 0) < 0 && errno == ENOENT;
    int result = is_first ? overwrite(folder, STATE_FILE, &text) : 0;
    if (result == 0)
        result = overwrite(folder, SPARE_FILE, &text);
    if (result == 0 && renameat2(folder, SPARE_FILE, folder, STATE_FILE, RENAME_EXCHANGE) < 0)
        result = -errno;
    if (result < 0)
        return error_errno(error, result, "cannot save system %s", state->name);
    /* The new state is in force even if this fails. */
    fsync(folder);
    return 0;
}

struct system_snapshot *system_state_find_snapshot(const struct system_state *state,
                                                   const char *label)
{
    for (size_t i = 0; i < state->snapshot_count; i++)
        if (text_equal(state->snapshots[i].label, label))
            return &state->snapshots[i];
    return NULL;
}

void system_state_add_snapshot(struct system_state *state, const char *label,
                               const struct layer_stack *stack)
{
    struct system_snapshot snapshot = { string_copy(label), clock_wall_ms(),
                                        layer_stack_copy(stack) };
    state->snapshots = memory_resize(state->snapshots, state->snapshot_count + 1, sizeof snapshot);
    state->snapshots[state->snapshot_count++] = snapshot;
}

void system_state_remove_snapshot(struct system_state *state, struct system_snapshot *snapshot)
{
    free(snapshot->label);
    layer_stack_release(&snapshot->stack);
    size_t after = --state->snapshot_count - (size_t)(snapshot - state->snapshots);
    memmove(snapshot, snapshot + 1, after * sizeof *snapshot);
}

void system_state_release(struct system_state *state)
{
    while (state->snapshot_count)
        system_state_remove_snapshot(state, &state->snapshots[state->snapshot_count - 1]);
    free(state->snapshots);
    free(state->name);
    free(state->project);
    free(state->description);
    string_list_release(&state->policy);
    layer_stack_release(&state->stack);
    *state = (struct system_state){ 0 };
}
