/* The EVP interface would initialise OpenSSL, which takes milliseconds. */
#define OPENSSL_SUPPRESS_DEPRECATED

#include "supervisor/broker/calls/store_links.h"

#include "share/base/digest.h"
#include "share/base/memory.h"
#include "share/base/text.h"
#include "supervisor/broker/stage/staged_copy.h"
#include "supervisor/rules/pnpm_store.h"

#include <fcntl.h>
#include <openssl/sha.h>

static bool is_named(int folder, const char *name, const struct stat *file)
{
    struct stat info;
    return fstatat(folder, name, &info, AT_SYMLINK_NOFOLLOW) == 0 && info.st_dev == file->st_dev &&
           info.st_ino == file->st_ino;
}

/* pnpm names a file by its SHA-512. NULL if it cannot be read. The caller frees the result. */
static char *name_in_store(int object)
{
    enum { HALF = SHA512_DIGEST_LENGTH / 2 };
    AUTO_FD int fd = open(fd_path(object).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    SHA512_CTX hash;
    SHA512_Init(&hash);
    char block[16384];
    for (ssize_t size; (size = TEMP_FAILURE_RETRY(read(fd, block, sizeof block))) != 0;) {
        if (size < 0)
            return NULL;
        SHA512_Update(&hash, block, (size_t)size);
    }
    unsigned char digest[SHA512_DIGEST_LENGTH];
    SHA512_Final(digest, &hash);
    struct hex_digest start = digest_hex(digest, HALF);
    return string_format("files/%.2s/%s%s", start.text, start.text + 2,
                         digest_hex(digest + HALF, HALF).text);
}

/* By content, since a run can move or link the file to any name. True where that cannot be told. */
static bool is_in_pnpm_store(const char *store, const struct resolved *at)
{
    AUTO_DIR DIR *versions = store ? opendir(store) : NULL;
    struct stat info;
    if (!versions || (fstat(dirfd(versions), &info) == 0 && info.st_dev != at->info.st_dev))
        return false;
    AUTO_FREE char *name = name_in_store(at->object);
    for (const struct dirent *entry; name && (entry = readdir(versions));) {
        AUTO_FREE char *plain = string_format("%s/%s", entry->d_name, name);
        AUTO_FREE char *program = string_format("%s-exec", plain);
        if (is_named(dirfd(versions), plain, &at->info) ||
            is_named(dirfd(versions), program, &at->info))
            return true;
    }
    return !name;
}

static int replace_with_copy(struct call *call, const struct resolved *at)
{
    struct staged_copy copy = { .fd = -1 };
    int result = at->parent < 0 ? -ENOENT : staged_copy_create(at->parent, at->object, &copy);
    if (result < 0)
        return result;
    AUTO_FD int fd = copy.fd;
    if (fchmod(fd, at->info.st_mode & ACCESSPERMS) < 0 ||
        futimens(fd, (struct timespec[]){ at->info.st_atim, at->info.st_mtim }) < 0)
        return -errno;
    struct error ignored;
    struct staged_target target = { at->path.data, at->parent, &at->info, NULL };
    return staged_copy_land(call->broker, &copy, &target, call->process, &ignored);
}

int store_links_detach(struct call *call, struct call_file *file)
{
    const struct resolved *at = &file->at;
    if (at->anonymous || file->request.scratch || at->info.st_dev == call->broker->fs.proc_device)
        return 0;
    const char *store = pnpm_store_of(file->ruling.policy);
    /* If the name was removed just after the file was pinned, the one link is the store's. */
    if (at->info.st_nlink <= 1 && !at->foreign)
        return !store || at->parent < 0 || is_named(at->parent, at->name, &at->info) ? 0
                                                                                     : CALL_AGAIN;

    bool installed =
        strstr(at->path.data, "/node_modules/") || strstr(at->path.data, "/site-packages/");
    if (!installed && !is_in_pnpm_store(store, at))
        return 0;
    if (faccessat(at->object, "", W_OK, AT_EMPTY_PATH | AT_EACCESS) < 0)
        return -errno;
    int result = replace_with_copy(call, at);
    if (result == 0 || result == -ESTALE)
        return CALL_AGAIN;
    return call_refuse(call, &file->request,
                       "it is a hard link into a package store and cannot be copied; "
                       "replace it with a new file");
}
