#include "supervisor/system/host_packages.h"

#include "share/base/io.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/core/job.h"
#include "supervisor/system/tree_files.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>

enum { RECORD_FORMAT = 1, MAX_STATUS = 64 << 20 };

/* The input's parts are the record, the host's list, the system's list, and the name of each
 * unpacked package. The output's parts are the merged list, two counts (packages taken from the
 * host, and packages to reinstall), the names to reinstall, and the problems. */
static void merge_in_job(const struct buffer *input, int fd, struct buffer *output)
{
    struct buffer former, host, system, name;
    size_t offset = 0;
    if (!job_next_part(input, &offset, &former) || !job_next_part(input, &offset, &host) ||
        !job_next_part(input, &offset, &system))
        return;
    AUTO_STRINGS struct string_list unpacked = { 0 };
    while (job_next_part(input, &offset, &name))
        string_list_add(&unpacked, name.data);
    AUTO_DPKG_MERGE struct dpkg_merge merge = { 0 };
    dpkg_merge(&(struct dpkg_lists){ former.data, host.data, system.data, &unpacked }, &merge);
    const size_t counts[] = { merge.taken, merge.reinstall.count };
    job_add_text(output, buffer_text(&merge.status));
    job_add_part(output, counts, sizeof counts);
    for (size_t i = 0; i < merge.reinstall.count; i++)
        job_add_text(output, merge.reinstall.items[i]);
    for (size_t i = 0; i < merge.problems.count; i++)
        job_add_text(output, merge.problems.items[i]);
}

static const struct job_spec merge_job = {
    .process_name = "gatehouse-dpkg",
    .title = "package",
    .consequence = "the system cannot be compared with the host",
    .max_output = (size_t)3 * MAX_STATUS,
    .timeout_ms = 20 * 1000,
    .run = merge_in_job,
};

static int read_merge(const struct buffer *output, struct dpkg_merge *merge, struct error *error)
{
    struct buffer status, part;
    size_t offset = 0, counts[2];
    if (!job_next_part(output, &offset, &status) || !job_next_part(output, &offset, &part) ||
        part.length != sizeof counts)
        return error_message(error, EPROTO, "cannot merge the system's packages with the host's");
    memcpy(counts, part.data, sizeof counts);
    merge->taken = counts[0];
    buffer_add(&merge->status, status.data, status.length);
    while (job_next_part(output, &offset, &part))
        string_list_add(merge->reinstall.count < counts[1] ? &merge->reinstall : &merge->problems,
                        part.data);
    return 0;
}

/* dpkg writes a package's list of files anew each time it unpacks it. */
static void add_unpacked(const char *tree, struct buffer *input)
{
    AUTO_FD int folder = tree_files_open(tree, "/var/lib/dpkg/info");
    AUTO_DIR DIR *listing = folder < 0 ? NULL : opendir(fd_path(folder).text);
    for (const struct dirent *entry; listing && (entry = readdir(listing));)
        if (text_ends(entry->d_name, ".list"))
            job_add_part(input, entry->d_name, strlen(entry->d_name) - strlen(".list"));
}

static char *record_heading(int status)
{
    struct stat info = { 0 };
    fstat(status, &info);
    return string_format("Format: %d\nHost-Status: %" PRId64 " %" PRId64 ".%09ld\n\n",
                         RECORD_FORMAT, (int64_t)info.st_size, (int64_t)info.st_mtim.tv_sec,
                         info.st_mtim.tv_nsec);
}

static int run_merge(const struct string_list *trees, int host, const struct buffer *record,
                     struct buffer *output, struct error *error)
{
    AUTO_BUFFER struct buffer hosts = { 0 }, own = { 0 }, input = { 0 };
    /* A system that has lost its list has none to merge, and dpkg will say so. */
    if (tree_files_read_topmost(trees, DPKG_STATUS, MAX_STATUS, &own) < 0)
        return 0;
    int result = io_read_all(host, MAX_STATUS, &hosts);
    if (result < 0)
        return error_errno(error, result, "cannot read %s", DPKG_STATUS);
    job_add_text(&input, buffer_text(record));
    job_add_text(&input, buffer_text(&hosts));
    job_add_text(&input, buffer_text(&own));
    for (size_t i = 0; i < trees->count; i++)
        add_unpacked(trees->items[i], &input);
    struct forked_job job = job_fork(&merge_job, &input);
    return job_collect(&job, output, error);
}

/* Layers never change, so the host's list and the layers that bear on packages decide the result.
 * The caller frees the key. */
static char *cache_key(const struct string_list *trees, const char *heading)
{
    AUTO_BUFFER struct buffer key = { 0 };
    buffer_add_text(&key, heading);
    for (size_t i = 0; i < trees->count; i++) {
        AUTO_FD int status = tree_files_open(trees->items[i], DPKG_STATUS);
        AUTO_FD int record = tree_files_open(trees->items[i], HOST_RECORD);
        if (status != -ENOENT || record != -ENOENT)
            buffer_add_format(&key, "%s\n", trees->items[i]);
    }
    return buffer_take(&key);
}

/* The file holds the key and the job's output as parts, so a truncated file is a cache miss. */
static bool read_cache(const char *path, const char *key, struct buffer *output)
{
    AUTO_BUFFER struct buffer content = { 0 };
    struct buffer part;
    size_t offset = 0;
    if (io_read_file(AT_FDCWD, path, 2 * merge_job.max_output, &content) < 0 ||
        !job_next_part(&content, &offset, &part) || !text_equal(part.data, key) ||
        !job_next_part(&content, &offset, &part))
        return false;
    buffer_add(output, part.data, part.length);
    return true;
}

/* A failure costs only the time of another merge. */
static void write_cache(const char *path, const char *key, const struct buffer *output)
{
    AUTO_BUFFER struct buffer content = { 0 };
    AUTO_FREE char *temporary = string_format("%s.XXXXXX", path);
    AUTO_FD int fd = mkostemp(temporary, O_CLOEXEC);
    job_add_text(&content, key);
    job_add_part(&content, output->data, output->length);
    if (fd >= 0 && (io_write_all(fd, content.data, content.length) < 0 || fdatasync(fd) < 0 ||
                    rename(temporary, path) < 0))
        unlink(temporary);
}

static int compare_dpkg(const char *folder, const struct string_list *trees, int host,
                        struct host_change *change, struct error *error)
{
    AUTO_BUFFER struct buffer record = { 0 }, output = { 0 };
    AUTO_FREE char *heading = record_heading(host);
    tree_files_read_topmost(trees, HOST_RECORD, MAX_STATUS, &record);
    if (text_starts(buffer_text(&record), heading))
        return 0;
    AUTO_FREE char *key = cache_key(trees, heading);
    AUTO_FREE char *cache = path_join(folder, "merged-packages");
    bool cached = read_cache(cache, key, &output);
    int result = cached ? 0 : run_merge(trees, host, &record, &output, error);
    if (result < 0 || !output.length)
        return result;
    result = read_merge(&output, &change->merge, error);
    if (result == 0 && !cached)
        write_cache(cache, key, &output);
    change->has_status = result == 0;
    change->state = change->merge.problems.count ? HOST_CLASHES
                    : change->merge.taken        ? HOST_MERGED
                                                 : HOST_SAME;
    return result;
}

/* The lowest layer that has the file is the one that copied it from the host. */
static bool hides_newer_list(const struct string_list *trees, const char *path)
{
    struct stat hosts, own;
    for (size_t i = stat(path, &hosts) == 0 ? trees->count : 0; i-- > 0;) {
        AUTO_FD int fd = tree_files_open(trees->items[i], path);
        if (fd >= 0 && fstat(fd, &own) == 0)
            return hosts.st_mtime > own.st_mtime;
    }
    return false;
}

int host_packages_compare(const char *folder, const struct string_list *trees,
                          struct host_change *change, struct error *error)
{
    static const char *const other_lists[] = {
        "/usr/lib/sysimage/rpm/rpmdb.sqlite",
        "/usr/lib/sysimage/rpm/Packages.db",
        "/var/lib/rpm/rpmdb.sqlite",
        "/var/lib/rpm/Packages",
        "/lib/apk/db/installed",
        "/usr/lib/apk/db/installed",
        "/var/lib/pacman/local",
    };
    AUTO_FD int host = host_packages_open();
    int result = host < 0 ? 0 : compare_dpkg(folder, trees, host, change, error);
    for (size_t i = 0; change->state == HOST_SAME && i < COUNT_OF(other_lists); i++)
        if (hides_newer_list(trees, other_lists[i]))
            change->state = HOST_UNMERGED;
    return result;
}

void host_change_release(struct host_change *change)
{
    dpkg_merge_release(&change->merge);
}

int host_packages_open(void)
{
    int fd = open(DPKG_STATUS, O_RDONLY | O_CLOEXEC);
    return fd < 0 ? -errno : fd;
}

int host_packages_record(int status, struct buffer *record)
{
    AUTO_BUFFER struct buffer text = { 0 };
    AUTO_FREE char *heading = record_heading(status);
    int result = io_read_file(AT_FDCWD, fd_path(status).text, MAX_STATUS, &text);
    buffer_add_text(record, heading);
    dpkg_summarise(buffer_text(&text), record);
    return result;
}
