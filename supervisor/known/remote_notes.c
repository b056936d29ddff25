#include "supervisor/known/remote_notes.h"

#include "share/base/io.h"
#include "supervisor/known/known_folder.h"

#define FILE_NAME "remotes"

enum { MAX_BYTES = 4 << 20, LOCK_TIMEOUT_MS = 1000 };

int remote_notes_read(const char *root, struct buffer *notes)
{
    AUTO_FD int folder = known_folder_open(root, false);
    int result = folder < 0 ? folder : known_folder_read(folder, FILE_NAME, 2 * MAX_BYTES, notes);
    return result == -ENOENT ? 0 : result;
}

int remote_notes_add(const char *root, const struct buffer *notes)
{
    AUTO_FD int folder = known_folder_open(root, true);
    AUTO_FD int lock =
        folder < 0 ? folder : known_folder_lock(folder, KNOWN_LOCK_APPROVED, LOCK_TIMEOUT_MS);
    AUTO_BUFFER struct buffer all = { 0 };
    int result = lock < 0 ? lock : remote_notes_read(root, &all);
    if (result < 0)
        return result;
    buffer_add(&all, notes->data, notes->length);
    return all.length > MAX_BYTES ? -EFBIG : known_folder_write(folder, FILE_NAME, &all);
}
