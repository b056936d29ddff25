#include "supervisor/helpers/git/pack_index.h"

#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/helpers/git/git_folder.h"

#include <endian.h>
#include <fcntl.h>
#include <glob.h>
#include <sys/mman.h>
#include <sys/stat.h>

/* Version 2: a header, 256 running counts, and then the ids in order. */
#define INDEX_HEADER "\377tOc\0\0\0\2"
enum { IDS_OFFSET = sizeof INDEX_HEADER - 1 + 256 * sizeof(uint32_t) };

struct pack_index {
    const unsigned char *ids; /* mapped until the job ends */
    size_t count;
    size_t id_size;
    int64_t modified_ns;
    bool promisor; /* of a partial clone: its objects may name others that are missing */
};

static bool has_sibling(const char *index, const char *extension)
{
    AUTO_FREE char *path =
        string_format("%.*s%s", (int)(strlen(index) - strlen(".idx")), index, extension);
    return access(path, F_OK) == 0;
}

static bool open_index(const char *path, size_t id_size, struct pack_index *index)
{
    AUTO_FD int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK);
    struct stat info;
    if (fd < 0 || fstat(fd, &info) < 0 || info.st_size < IDS_OFFSET || !has_sibling(path, ".pack"))
        return false;
    const unsigned char *bytes = mmap(NULL, (size_t)info.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (bytes == MAP_FAILED || memcmp(bytes, INDEX_HEADER, sizeof INDEX_HEADER - 1) != 0)
        return false;
    uint32_t count;
    memcpy(&count, bytes + IDS_OFFSET - sizeof count, sizeof count);
    *index = (struct pack_index){ bytes + IDS_OFFSET, be32toh(count), id_size,
                                  info.st_mtim.tv_sec * 1000000000 + info.st_mtim.tv_nsec,
                                  has_sibling(path, ".promisor") };
    return index->count * id_size <= (size_t)info.st_size - IDS_OFFSET;
}

/* The pattern leaves out the packs that `git repack` has yet to name, which start with a dot. */
static void open_indexes(const struct pack_index *older, struct buffer *indexes)
{
    size_t id_size = git_folder_id_size();
    glob_t paths = { 0 };
    glob("objects/pack/*.idx", 0, NULL, &paths);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        struct pack_index index;
        if (open_index(paths.gl_pathv[i], id_size, &index) &&
            (!older ||
             (index.modified_ns > older->modified_ns && (index.promisor || !older->promisor))))
            buffer_add(indexes, &index, sizeof index);
    }
    globfree(&paths);
}

static int compare_id(const void *id, const void *listed)
{
    const struct git_id *wanted = id;
    return memcmp(wanted->bytes, listed, wanted->size);
}

static bool is_packed(const struct buffer *indexes, const struct git_id *id)
{
    const struct pack_index *index = (const void *)indexes->data;
    for (size_t i = 0; i < indexes->length / sizeof *index; i++)
        if (index[i].id_size == id->size &&
            bsearch(id, index[i].ids, index[i].count, id->size, compare_id))
            return true;
    return false;
}

bool pack_index_is_superseded(const char *path)
{
    struct pack_index index;
    if (!open_index(path, git_folder_id_size(), &index))
        return false;
    AUTO_BUFFER struct buffer newer = { 0 };
    open_indexes(&index, &newer);
    for (size_t i = 0; i < index.count; i++) {
        struct git_id id = git_id_from_bytes(index.ids + i * index.id_size, index.id_size);
        if (!is_packed(&newer, &id))
            return false;
    }
    return true;
}

void pack_index_list_packed_loose(struct buffer *ids)
{
    AUTO_BUFFER struct buffer indexes = { 0 };
    open_indexes(NULL, &indexes);
    glob_t paths = { 0 };
    glob("objects/[0-9a-f][0-9a-f]/*", GLOB_NOSORT, NULL, &paths);
    for (size_t i = 0; i < paths.gl_pathc; i++) {
        const char *name = paths.gl_pathv[i] + strlen("objects/");
        AUTO_FREE char *hex = string_format("%.2s%s", name, name + strlen("00/"));
        struct git_id id;
        if (git_id_parse(hex, &id) && is_packed(&indexes, &id))
            git_ids_add(ids, &id);
    }
    globfree(&paths);
}
