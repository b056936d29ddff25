#include "audit/undo/git_record.h"

#include "audit/undo/git_files.h"
#include "share/base/memory.h"
#include "share/base/text.h"

#include <fcntl.h>
#include <inttypes.h>

void git_recorder_init(struct git_recorder *git, struct content_store *store)
{
    *git = (struct git_recorder){ store, .lock = PTHREAD_MUTEX_INITIALIZER };
}

void git_record_release(struct git_record *made)
{
    buffer_release(&made->before);
    buffer_release(&made->after);
}

static bool is_file_or_none(int pinned)
{
    struct file_stat info;
    return pinned < 0 || (nofollow_stat(pinned, "", &info) == 0 && S_ISREG(info.mode));
}

static bool add_text(struct buffer *out, int pinned)
{
    AUTO_FD int fd = nofollow_reopen(pinned, O_RDONLY);
    return pinned < 0 || (fd >= 0 && io_read_all(fd, GIT_MAX_REF_BYTES, out) >= 0);
}

bool git_record_add_digest(struct buffer *out, int pinned)
{
    AUTO_FD int fd = nofollow_reopen(pinned, O_RDONLY);
    if (pinned < 0 || lseek(fd, 0, SEEK_END) == 0)
        return true;
    uint64_t digest = git_index_digest(fd);
    buffer_add_format(out, "%" PRIx64, digest);
    return digest;
}

/* A fetch changes thousands of refs over one packed-refs, which is then saved and read once. */
static int save_packed(struct git_recorder *git, const char *path, int pinned, uint64_t *number,
                       struct error *error)
{
    struct file_stat info;
    if (pinned < 0 || nofollow_stat(pinned, "", &info) < 0)
        return 0;
    int result = 0;
    pthread_mutex_lock(&git->lock);
    if (!file_id_equal(&info.identity, &git->packed.identity) ||
        !file_stat_unwritten(&info, &git->packed)) {
        result = content_store_save(git->store, pinned, path, &info, SAVE_NEEDED,
                                    &git->packed_number, error);
        git->packed = result == 0 ? info : (struct file_stat){ 0 };
    }
    *number = git->packed_number;
    pthread_mutex_unlock(&git->lock);
    return result;
}

struct loose_listing {
    struct buffer *names;
    size_t folder_length;
};

static int add_loose_name(const char *path, const struct file_stat *info, void *data)
{
    const struct loose_listing *listing = data;
    if (S_ISREG(info->mode) && info->size)
        buffer_add_format(listing->names, "%s\n", path + listing->folder_length + 1);
    return 0;
}

static int describe_packed(struct git_recorder *git, size_t folder_length, int old, int source,
                           struct git_record *made, struct error *error)
{
    const char *path = made->record.path;
    AUTO_FREE char *refs = string_format("%.*s/refs", (int)folder_length, path);
    uint64_t after = 0;
    int result = save_packed(git, path, old, &made->record.value, error)
                     ?: save_packed(git, path, source, &after, error);
    buffer_add_format(&made->after, "%" PRIx64, after);
    nofollow_walk(refs, add_loose_name, &(struct loose_listing){ &made->before, folder_length });
    return result ?: 1;
}

static int describe_loose(struct git_recorder *git, size_t folder_length, int old, int source,
                          struct git_record *made, struct error *error)
{
    if (!add_text(&made->before, old) || !add_text(&made->after, source))
        return 0;
    if (made->before.length && made->after.length)
        return 1;
    AUTO_FREE char *path = string_format("%.*s/packed-refs", (int)folder_length, made->record.path);
    AUTO_FD int packed = nofollow_pin(path, NULL);
    return save_packed(git, path, packed, &made->record.value, error) ?: 1;
}

int git_record_make(struct git_recorder *git, const char *path, int old, int source,
                    struct git_record *made, struct error *error)
{
    /* An undo may add to an older journal. */
    if (git->store->journal->format < 2 || (old < 0 && source < 0))
        return 0;
    struct git_path place = git_path_of(path);
    const char *name = path + place.folder_length;
    bool is_packed = place.part == GIT_PART_PACKED_REFS && text_equal(name, "/packed-refs");
    bool is_index = place.part == GIT_PART_INDEX && text_equal(name, "/index");
    if ((!is_packed && !is_index && place.part != GIT_PART_REFS) || !is_file_or_none(old) ||
        !is_file_or_none(source))
        return 0;
    made->record = (struct journal_record){ RECORD_GIT, .path = path };
    int result;
    if (is_index)
        result = git_record_add_digest(&made->before, old) &&
                 git_record_add_digest(&made->after, source);
    else if (is_packed)
        result = describe_packed(git, place.folder_length, old, source, made, error);
    else
        result = describe_loose(git, place.folder_length, old, source, made, error);
    made->record.other = made->before.data;
    made->record.xattrs = made->after.data;
    made->record.xattrs_size = made->after.length;
    return result;
}
