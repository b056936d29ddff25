#include "supervisor/sandbox/plan/loader_copy.h"

#include "share/base/digest.h"
#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "share/base/xdg_dirs.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/file.h>
#include <sys/sendfile.h>
#include <sys/stat.h>

enum { KEY_DIGITS = 24, MAX_TRIES = 4 };

static bool read_header(int program, Elf64_Ehdr *header)
{
    return pread(program, header, sizeof *header, 0) == sizeof *header &&
           memcmp(header->e_ident, ELFMAG, SELFMAG) == 0 && header->e_ident[EI_CLASS] == ELFCLASS64;
}

/* Where in the file the loader's path is. Returns that path, or NULL if there is none. */
static char *read_loader(int program, Elf64_Phdr *segment)
{
    Elf64_Ehdr header;
    if (!read_header(program, &header))
        return NULL;
    for (size_t i = 0; i < header.e_phnum; i++) {
        char path[PATH_MAX];
        off_t offset = (off_t)(header.e_phoff + i * sizeof *segment);
        if (pread(program, segment, sizeof *segment, offset) != sizeof *segment)
            return NULL;
        if (segment->p_type != PT_INTERP || segment->p_filesz > sizeof path)
            continue;
        ssize_t size = pread(program, path, segment->p_filesz, (off_t)segment->p_offset);
        return size > 0 ? memory_copy(path, (size_t)size) : NULL;
    }
    return NULL;
}

bool loader_copy_stands_alone(int program, const char *folder)
{
    Elf64_Ehdr header;
    Elf64_Phdr segment;
    AUTO_FREE char *loader = read_loader(program, &segment);
    return read_header(program, &header) && (!loader || path_within(loader, folder));
}

static int copy_content(int from, int to)
{
    off_t offset = 0;
    ssize_t count;
    while ((count = sendfile(to, from, &offset, INT_MAX)) > 0)
        continue;
    return count < 0 ? -errno : 0;
}

/* It gets its name only once it is whole and on the disk. */
static int write_copy(int program, const Elf64_Phdr *segment, const char *loader_name,
                      const char *path)
{
    AUTO_FREE char *padded = memory_new(segment->p_filesz);
    memcpy(padded, loader_name, strlen(loader_name) + 1);
    AUTO_FREE char *draft = string_format("%s.XXXXXX", path);
    AUTO_FD int fd = mkostemp(draft, O_CLOEXEC);
    if (fd < 0)
        return -errno;
    int result = flock(fd, LOCK_SH) < 0 ? -errno : copy_content(program, fd);
    if (result == 0 && (pwrite(fd, padded, segment->p_filesz, (off_t)segment->p_offset) < 0 ||
                        fchmod(fd, S_IRUSR | S_IXUSR) < 0 || fdatasync(fd) < 0))
        result = -errno;
    /* A rename could replace the copy that another run has just mounted. */
    if (result == 0 && link(draft, path) < 0 && errno != EEXIST && errno != ENOENT)
        result = -errno;
    unlink(draft);
    return result;
}

/* Removing a copy would take it from the runs that have it mounted, so each of those locks it. */
static void remove_unused(const char *folder, const char *label)
{
    AUTO_FREE char *start = string_format("%s@", label);
    AUTO_DIR DIR *copies = opendir(folder);
    for (struct dirent *entry; copies && (entry = readdir(copies));) {
        if (!text_starts(entry->d_name, start))
            continue;
        AUTO_FD int fd = openat(dirfd(copies), entry->d_name, O_RDONLY | O_CLOEXEC);
        if (fd >= 0 && flock(fd, LOCK_EX | LOCK_NB) == 0)
            unlinkat(dirfd(copies), entry->d_name, 0);
    }
}

/* The descriptor stays open, and with it the lock. */
static bool hold(const char *path)
{
    struct stat info;
    AUTO_FD int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || flock(fd, LOCK_SH) < 0 || fstat(fd, &info) < 0 || !info.st_nlink)
        return false;
    fd_take(&fd);
    return true;
}

static char *name_copy(const char *folder, const char *label, const struct stat *info,
                       const char *loader_name)
{
    AUTO_FREE char *identity =
        string_format("%ju %ju %jd %jd.%ld %s", (uintmax_t)info->st_dev, (uintmax_t)info->st_ino,
                      (intmax_t)info->st_size, (intmax_t)info->st_ctim.tv_sec,
                      info->st_ctim.tv_nsec, loader_name);
    return string_format("%s/%s@%.*s", folder, label, KEY_DIGITS,
                         sha256_hex(identity, strlen(identity)).text);
}

int loader_copy_get(const char *program, const char *label, const char *folder,
                    struct loader_copy *copy, struct error *error)
{
    struct stat info;
    Elf64_Phdr segment;
    AUTO_FD int fd = open(program, O_RDONLY | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &info) < 0)
        return error_errno(error, errno, "cannot read %s", program);
    if (!(copy->loader = read_loader(fd, &segment)))
        return 0;
    /* With four digits it is as long as the shortest usual path, /lib/ld-musl-x86_64.so.1. */
    copy->loader_name =
        string_format("%s/%.4s", folder, sha256_hex(copy->loader, strlen(copy->loader)).text);
    if (strlen(copy->loader_name) >= segment.p_filesz)
        return error_message(error, ENOTSUP,
                             "%s cannot run in a system: the path of its loader, %s, is too short "
                             "to be replaced",
                             program, copy->loader);

    AUTO_FREE char *cache = NULL;
    int result = xdg_dir_make(XDG_DIR_CACHE, &cache, error);
    if (result < 0)
        return result;
    AUTO_FREE char *copies = path_join(cache, "programs");
    copy->path = name_copy(copies, label, &info, copy->loader_name);
    for (int tries = 0; result == 0 && !hold(copy->path); tries++) {
        remove_unused(copies, label);
        result = tries == MAX_TRIES ? -EBUSY
                                    : io_make_folders(copies, S_IRWXU)
                                          ?: write_copy(fd, &segment, copy->loader_name, copy->path);
    }
    return result < 0 ? error_errno(error, result, "cannot copy %s to %s", program, copies) : 0;
}

void loader_copy_release(struct loader_copy *copy)
{
    free(copy->path);
    free(copy->loader);
    free(copy->loader_name);
}
