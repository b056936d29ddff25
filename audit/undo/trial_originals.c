/* An original is a line with the mode in octal and "+" if the content follows, or else "-". */
#include "audit/undo/trial_originals.h"

#include "share/base/digest.h"
#include "share/base/io.h"
#include "share/base/memory.h"

#include <fcntl.h>
#include <string.h>

enum { HEADER_SIZE = sizeof "100644+\n" - 1 };

static char *stored_path(const char *trial, const char *path)
{
    return string_format("%s/" TRIAL_ORIGINALS "/%s", trial, sha256_hex(path, strlen(path)).text);
}

int trial_original_save(const char *trial, const char *path, int pinned)
{
    AUTO_FREE char *stored = stored_path(trial, path);
    if (access(stored, F_OK) == 0)
        return 0;
    struct stat info;
    if (fstat(pinned, &info) < 0)
        return -errno;
    AUTO_BUFFER struct buffer text = { 0 };
    buffer_add_format(&text, "%06o+\n", info.st_mode);
    if (!S_ISREG(info.st_mode) || info.st_size > MAX_TRIAL_ORIGINAL ||
        io_read_file(AT_FDCWD, fd_path(pinned).text, HEADER_SIZE + MAX_TRIAL_ORIGINAL, &text) < 0) {
        buffer_resize(&text, 0);
        buffer_add_format(&text, "%06o-\n", info.st_mode);
    }
    /* It gets its name once it is whole. The thread may have the umask of the run. */
    AUTO_FREE char *temporary = string_format("%s.XXXXXX", stored);
    AUTO_FD int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0)
        return -errno;
    int result = io_write_all(fd, text.data, text.length);
    if (result == 0 && (fchmod(fd, S_IRUSR | S_IWUSR) < 0 || rename(temporary, stored) < 0))
        result = -errno;
    if (result < 0)
        unlink(temporary);
    return result;
}

int trial_original_load(const char *trial, const char *path, struct trial_original *original)
{
    AUTO_FREE char *stored = stored_path(trial, path);
    struct buffer *text = &original->content;
    int result = io_read_file(AT_FDCWD, stored, 2 * MAX_TRIAL_ORIGINAL, text);
    if (result < 0)
        return result == -ENOENT ? 0 : result;
    if (text->length < HEADER_SIZE || text->data[HEADER_SIZE - 1] != '\n')
        return -EBADMSG;
    original->mode = (mode_t)strtoul(text->data, NULL, 8);
    original->has_content = text->data[HEADER_SIZE - 2] == '+';
    buffer_drop(text, HEADER_SIZE);
    return 0;
}

void trial_original_release(struct trial_original *original)
{
    buffer_release(&original->content);
}

char *trial_withheld_line(const char *path)
{
    return string_format("# " TRIAL_WITHHELD_PREFIX "%.12s\n", sha256_hex(path, strlen(path)).text);
}

bool trial_is_backup_name(const char *path, const char *original)
{
    size_t length = strlen(original);
    return strncmp(path, original, length) == 0 && path[length] && strchr(".-_~", path[length]) &&
           !strchr(path + length, '/');
}
