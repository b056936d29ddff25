#include "audit/store/run_output.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/units.h"
#include "share/base/xdg_dirs.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>

enum { KEPT_PARTS = 2, PIECE_BYTES = 64 << 10, FOLDER = O_RDONLY | O_DIRECTORY | O_CLOEXEC };

static char *root_path(void)
{
    AUTO_FREE char *state = xdg_dir_path(XDG_DIR_STATE);
    return path_join(state, "output");
}

/* It has the start time too, since run ids begin again when the history is deleted. */
static char *folder_name(const struct audit_run *run)
{
    return string_format("%" PRId64 "-%" PRId64, run->id, run->started_ms);
}

static char *folder_path(const struct audit_run *run)
{
    AUTO_FREE char *root = root_path();
    AUTO_FREE char *name = folder_name(run);
    return path_join(root, name);
}

static struct label part_name(int64_t number)
{
    struct label name;
    snprintf(name.text, sizeof name.text, "%" PRId64, number);
    return name;
}

static int make_folder(const struct audit_run *run)
{
    AUTO_FREE char *path = folder_path(run);
    int result = io_make_folders(path, S_IRWXU);
    if (result < 0)
        return result;
    AUTO_FD int folder = open(path, FOLDER);
    return folder < 0 || flock(folder, LOCK_EX) < 0 ? -errno : fd_take(&folder);
}

int run_output_add_part(struct output_writer *writer, const struct audit_run *run)
{
    if (!writer->parts && (writer->folder = make_folder(run)) < 0)
        return writer->folder;
    int64_t number = writer->parts++;
    unlinkat(writer->folder, part_name(number - KEPT_PARTS).text, 0);
    int fd = openat(writer->folder, part_name(number).text, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                    S_IRUSR | S_IWUSR);
    return fd < 0 ? -errno : fd;
}

void run_output_finish(struct output_writer *writer)
{
    if (writer->parts)
        fd_close(&writer->folder);
}

int run_output_open(struct output_reader *reader, const struct audit_run *run)
{
    AUTO_FREE char *path = folder_path(run);
    *reader = (struct output_reader){ .folder = open(path, FOLDER), .file = -1 };
    if (reader->folder < 0)
        return -errno;
    if (!text_equal(run->state, "running"))
        flock(reader->folder, LOCK_SH);
    return 0;
}

void run_output_close(struct output_reader *reader)
{
    fd_close(&reader->folder);
    fd_close(&reader->file);
}

/* The lowest number of a part that has not been read, or -1. */
static int64_t find_next_part(const struct output_reader *reader)
{
    int64_t lowest = -1, number;
    DIR *folder = opendir(fd_path(reader->folder).text);
    for (struct dirent *entry; folder && (entry = readdir(folder));)
        if (number_parse(entry->d_name, reader->next_part, INT32_MAX, &number) &&
            (lowest < 0 || number < lowest))
            lowest = number;
    if (folder)
        closedir(folder);
    return lowest;
}

static bool read_piece(int fd, struct buffer *out)
{
    ssize_t size = read(fd, buffer_room(out, PIECE_BYTES), PIECE_BYTES);
    buffer_resize(out, out->length + (size > 0 ? (size_t)size : 0));
    return size > 0;
}

static bool has_text(const struct output_reader *reader, int64_t part)
{
    struct stat info;
    return fstatat(reader->folder, part_name(part).text, &info, 0) == 0 && info.st_size > 0;
}

/* A part is complete only once the next has text, so it is read again after that is seen. */
bool run_output_read(struct output_reader *reader, struct buffer *out)
{
    for (;;) {
        int64_t next = find_next_part(reader);
        bool may_leave = next >= 0 && (has_text(reader, next) || has_text(reader, next + 1));
        if (read_piece(reader->file, out))
            return true;
        if (!may_leave)
            return false;
        fd_close(&reader->file);
        reader->file = openat(reader->folder, part_name(next).text, O_RDONLY | O_CLOEXEC);
        reader->skipped |= next != reader->next_part || reader->file < 0;
        reader->next_part = next + 1;
    }
}

bool run_output_is_complete(const struct output_reader *reader)
{
    return flock(reader->folder, LOCK_SH | LOCK_NB) == 0;
}

char *run_output_tail(const struct audit_run *run, size_t lines)
{
    AUTO_OUTPUT_READER struct output_reader reader;
    AUTO_BUFFER struct buffer text = { 0 };
    if (run_output_open(&reader, run) < 0)
        return NULL;
    while (run_output_read(&reader, &text))
        if (text.length > PIECE_BYTES)
            buffer_drop(&text, text.length - PIECE_BYTES);
    AUTO_STRINGS struct string_list all = { 0 };
    bool is_own = false;
    for (char *rest = text.data, *line; (line = strsep(&rest, "\n"));) {
        /* A message of gatehouse's may go on with indented lines that name commands to give. */
        is_own = text_starts(line, "gatehouse: ") ||
                 (is_own && text_starts(line, "  ") && strstr(line, " gatehouse "));
        if (line[strspn(line, " \t")] && !is_own)
            string_list_add(&all, line);
    }
    AUTO_BUFFER struct buffer tail = { 0 };
    for (size_t i = all.count > lines ? all.count - lines : 0; i < all.count; i++)
        buffer_add_format(&tail, "%s%s", tail.length ? "\n" : "", all.items[i]);
    return tail.length ? buffer_take(&tail) : NULL;
}

static bool is_gone(struct audit *audit, const char *name)
{
    AUTO_FREE char *id = memory_copy(name, strcspn(name, "-"));
    struct audit_run *run = NULL;
    struct error error;
    int result = audit_run_find(audit, id, &run, &error);
    AUTO_FREE char *expected = run ? folder_name(run) : NULL;
    audit_run_free(run);
    return result == -ENOENT || (expected && !text_equal(name, expected));
}

void run_output_prune(struct audit *audit)
{
    AUTO_FREE char *path = root_path();
    DIR *root = opendir(path);
    for (struct dirent *entry; root && (entry = readdir(root));)
        if (entry->d_name[0] != '.' && is_gone(audit, entry->d_name))
            io_remove_tree(dirfd(root), entry->d_name);
    if (root)
        closedir(root);
}
