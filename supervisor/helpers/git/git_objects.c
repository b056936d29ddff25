#include "supervisor/helpers/git/git_objects.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "supervisor/helpers/git/git_confine.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>

enum { MAX_STARTS = 20, MAX_HEADER_BYTES = 200, READ_BYTES = 64 << 10 };

static const char *const type_names[] = {
    [GIT_COMMIT] = "commit", [GIT_TREE] = "tree", [GIT_BLOB] = "blob", [GIT_TAG] = "tag"
};

static int spawn_git(struct git_objects *objects)
{
    int requests[2], replies[2];
    if (++objects->starts > MAX_STARTS || pipe2(requests, 0) < 0 || pipe2(replies, 0) < 0)
        return -EIO;
    AUTO_FREE char *git_dir = string_format("GIT_DIR=%s", objects->empty_repository);
    const char *const argv[] = { "git", "cat-file", "--batch", NULL };
    const char *const environment[] = { git_dir,
                                        "GIT_OBJECT_DIRECTORY=objects",
                                        "GIT_CONFIG_NOSYSTEM=1",
                                        "GIT_ATTR_NOSYSTEM=1",
                                        "GIT_ALLOC_LIMIT=256m",
                                        NULL };
    git_confine_spawn(objects->program, argv, environment, requests[0], replies[1]);
    close(requests[0]);
    close(replies[1]);
    objects->requests = requests[1];
    objects->replies = replies[0];
    buffer_release(&objects->received);
    return 0;
}

bool git_objects_timed_out(const struct git_objects *objects)
{
    return clock_steady_ms() >= objects->deadline_ms;
}

static int receive_more(struct git_objects *objects)
{
    struct buffer *received = &objects->received;
    int64_t left_ms = objects->deadline_ms - clock_steady_ms();
    if (left_ms <= 0 || poll(&(struct pollfd){ objects->replies, POLLIN, 0 }, 1, (int)left_ms) <= 0)
        return -ETIMEDOUT;
    ssize_t got = read(objects->replies, buffer_room(received, READ_BYTES), READ_BYTES);
    buffer_resize(received, received->length + (got > 0 ? (size_t)got : 0));
    return got > 0 ? 0 : -EPIPE;
}

static enum git_object_type type_named(const char *name)
{
    for (enum git_object_type type = GIT_COMMIT; type <= GIT_TAG; type++)
        if (text_equal(name, type_names[type]))
            return type;
    return GIT_UNREADABLE;
}

/* The reply is "ID missing\n" or "ID TYPE SIZE\nCONTENT\n". Returns the type, or -errno if git
 * cannot be asked any more. */
static int request_object(struct git_objects *objects, const struct git_id *id,
                          struct buffer *content)
{
    struct buffer *received = &objects->received;
    AUTO_FREE char *request = string_format("%s\n", git_id_hex(id).text);
    int result = io_write_all(objects->requests, request, strlen(request));
    const char *newline = NULL;
    while (result == 0 && !(newline = strchr(buffer_text(received), '\n')))
        result = received->length > MAX_HEADER_BYTES ? -EPROTO : receive_more(objects);
    if (result < 0)
        return result;
    AUTO_FREE char *header = memory_copy(received->data, (size_t)(newline - received->data));
    size_t start = strlen(header) + 1;
    char *rest = header;
    strsep(&rest, " ");
    const char *type_name = strsep(&rest, " ");
    if (text_equal(type_name, "missing")) {
        buffer_drop(received, start);
        return GIT_UNREADABLE;
    }
    int64_t size;
    if (!rest || !number_parse(rest, 0, GIT_MAX_OBJECT_BYTES, &size))
        return -EPROTO;
    size_t end = start + (size_t)size + 1;
    while (result == 0 && received->length < end)
        result = receive_more(objects);
    if (result < 0 || received->length != end)
        return result ?: -EPROTO;
    buffer_add(content, received->data + start, (size_t)size);
    buffer_resize(received, 0);
    return (int)type_named(type_name);
}

/* git dies on a damaged object, so it is started again for the next. */
enum git_object_type git_objects_read(struct git_objects *objects, const struct git_id *id,
                                      struct buffer *content)
{
    buffer_release(content);
    if (id->size != objects->id_size || git_objects_timed_out(objects) ||
        (objects->requests < 0 && spawn_git(objects) < 0))
        return GIT_UNREADABLE;
    int type = request_object(objects, id, content);
    if (type < 0) {
        fd_close(&objects->requests);
        fd_close(&objects->replies);
    }
    if (type <= GIT_UNREADABLE)
        return GIT_UNREADABLE;
    struct git_id actual = git_id_of(id->size, type_names[type], content);
    return git_id_equal(&actual, id) ? (enum git_object_type)type : GIT_UNREADABLE;
}

/* Every repository has the empty tree. */
int git_objects_start(struct git_objects *objects)
{
    AUTO_BUFFER struct buffer content = { 0 };
    struct git_id empty_tree = git_id_of(objects->id_size, "tree", &content);
    signal(SIGPIPE, SIG_IGN);
    objects->requests = objects->replies = -1;
    return git_objects_read(objects, &empty_tree, &content) == GIT_TREE ? 0 : -EIO;
}
