#include "supervisor/system/system_pending.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/random.h>
#include <sys/stat.h>

enum { MAX_PENDING_SIZE = 16 << 20 };

/* The file's first fields have a fixed width, so that they can be overwritten in place. */
#define RUN_FIELDS "{\"run\":%19" PRId64 ",\"started_ms\":%19" PRId64

static char *read_boot_id(void)
{
    struct buffer text = { 0 };
    io_read_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64, &text);
    char *id = buffer_take(&text);
    id[strspn(id, "0123456789abcdef-")] = '\0';
    return id;
}

static int make_layer(int folder, struct layer_id *id)
{
    AUTO_FD int layers = openat(folder, "layers", O_PATH | O_DIRECTORY | O_CLOEXEC);
    for (;;) {
        uint32_t number;
        if (layers < 0 || getrandom(&number, sizeof number, 0) < 0)
            return -errno;
        snprintf(id->text, sizeof id->text, "%08" PRIx32, number);
        if (mkdirat(layers, id->text, 0700) == 0)
            break;
        if (errno != EEXIST)
            return -errno;
    }
    AUTO_FD int layer = openat(layers, id->text, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (layer < 0 || mkdirat(layer, "tree", 0700) < 0 || fchmodat(layer, "tree", 0755, 0) < 0 ||
        mkdirat(layer, "work", 0700) < 0)
        return -errno;
    return 0;
}

static int write_file(int folder, struct pending_layer *pending)
{
    AUTO_FREE char *path = string_format("pending/%s", pending->id.text);
    pending->fd = openat(folder, path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (pending->fd < 0 || flock(pending->fd, LOCK_EX) < 0)
        return -errno;
    AUTO_JSON struct json_object *stack = layer_stack_to_json(&pending->beneath);
    AUTO_FREE char *boot = read_boot_id();
    AUTO_FREE char *text =
        string_format(RUN_FIELDS ",\"boot\":\"%s\",\"keep\":%s,\"beneath\":%s}\n", pending->run,
                      pending->started_ms, boot, pending->keep ? "true" : "false",
                      json_object_to_json_string_ext(stack, 0));
    return io_write_all(pending->fd, text, strlen(text));
}

int system_pending_create(int folder, const struct layer_stack *beneath, bool keep,
                          struct pending_layer *pending, struct error *error)
{
    *pending =
        (struct pending_layer){ .beneath = layer_stack_copy(beneath), .keep = keep, .fd = -1 };
    int result = make_layer(folder, &pending->id) ?: write_file(folder, pending);
    return result < 0 ? error_errno(error, result, "cannot make a new layer") : 0;
}

int system_pending_set_run(struct pending_layer *pending, int64_t run, int64_t started_ms)
{
    AUTO_FREE char *text = string_format(RUN_FIELDS, run, started_ms);
    pending->run = run;
    pending->started_ms = started_ms;
    return pwrite(pending->fd, text, strlen(text), 0) < 0 ? -errno : 0;
}

int system_pending_list(int folder, struct string_list *ids, struct error *error)
{
    AUTO_FREE struct dirent **entries = NULL;
    int count = scandirat(folder, "pending", &entries, NULL, alphasort);
    for (int i = 0; i < count; i++) {
        struct layer_id id;
        if (layer_id_parse(entries[i]->d_name, &id))
            string_list_add(ids, id.text);
        free(entries[i]);
    }
    return count < 0 ? error_errno(error, errno, "cannot list the system's runs") : 0;
}

int system_pending_open(int folder, const char *id, struct pending_layer *pending)
{
    *pending = (struct pending_layer){ .fd = -1 };
    if (!layer_id_parse(id, &pending->id))
        return -EINVAL;
    AUTO_FREE char *path = string_format("pending/%s", id);
    pending->fd = openat(folder, path, O_RDWR | O_CLOEXEC);
    if (pending->fd < 0)
        return -errno;
    pending->is_live = flock(pending->fd, LOCK_EX | LOCK_NB) < 0;
    AUTO_BUFFER struct buffer text = { 0 };
    int result = io_read_all(pending->fd, MAX_PENDING_SIZE, &text);
    if (result < 0)
        return result;
    AUTO_JSON struct json_object *object =
        json_parse_line(buffer_text(&text), strcspn(buffer_text(&text), "\n"));
    pending->run = json_get_int(object, "run");
    pending->started_ms = json_get_int(object, "started_ms");
    AUTO_FREE char *boot = pending->is_live ? NULL : read_boot_id();
    pending->rebooted = boot && !text_equal(boot, json_get_name(object, "boot"));
    pending->keep = json_get_bool(object, "keep");
    return layer_stack_from_json(json_get(object, "beneath", json_type_array), &pending->beneath)
               ? 0
               : -EBADMSG;
}

void system_pending_add_lowers(const struct pending_layer *pending, const char *system_folder,
                               struct string_list *trees)
{
    AUTO_FREE char *top = string_format("%s/layers/%s/work/top", system_folder, pending->id.text);
    if (access(top, F_OK) == 0)
        string_list_add(trees, top);
    layer_stack_add_trees(&pending->beneath, system_folder, trees);
}

char *system_pending_live_runs(int folder)
{
    AUTO_STRINGS struct string_list ids = { 0 };
    AUTO_BUFFER struct buffer runs = { 0 };
    size_t live = 0, named = 0;
    struct error ignored;
    system_pending_list(folder, &ids, &ignored);
    for (size_t i = 0; i < ids.count; i++) {
        AUTO_PENDING struct pending_layer pending;
        system_pending_open(folder, ids.items[i], &pending);
        live += pending.is_live;
        if (pending.is_live && pending.run)
            buffer_add_format(&runs, "%s%" PRId64, named++ ? ", " : "", pending.run);
    }
    if (!named)
        return live ? string_copy("another gatehouse process") : NULL;
    return string_format("run%s %s", named == 1 ? "" : "s", runs.data);
}

int system_pending_remove(int folder, const struct pending_layer *pending)
{
    AUTO_FREE char *path = string_format("pending/%s", pending->id.text);
    return unlinkat(folder, path, 0) < 0 ? -errno : 0;
}

void system_pending_release(struct pending_layer *pending)
{
    if (pending->id.text[0])
        fd_close(&pending->fd);
    layer_stack_release(&pending->beneath);
    *pending = (struct pending_layer){ 0 };
}
