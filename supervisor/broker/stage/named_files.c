#include "supervisor/broker/stage/named_files.h"

#include "policies/content/named_scripts.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"
#include "supervisor/broker/resolve/resolve.h"
#include "supervisor/broker/serve/setup_watch.h"
#include "supervisor/broker/stage/staged_copy.h"

#include <fcntl.h>
#include <glob.h>
#include <linux/openat2.h>

enum { MAX_NAMED_FILES = 500, MAX_REMARKS = 10 };

struct named_search {
    struct broker *broker;
    const char *settings;
    size_t files_left;
    struct string_list unknown;
};

/* The guard does not cover a descriptor that the run holds already, or the file's other names. */
static bool is_known_file(struct broker *broker, const char *path, int pinned,
                          const struct stat *info)
{
    AUTO_BUFFER struct buffer content = { 0 };
    if (S_ISLNK(info->st_mode)) {
        ssize_t length = readlinkat(pinned, "", buffer_room(&content, PATH_MAX), PATH_MAX);
        buffer_resize(&content, length < 0 ? 0 : (size_t)length);
        return known_has(broker->deps.known,
                         &(struct known_version){ path, &content, .symlink = true });
    }
    AUTO_FD int fd = S_ISREG(info->st_mode) && info->st_nlink == 1
                         ? open(fd_path(pinned).text, O_RDONLY | O_NONBLOCK | O_CLOEXEC)
                         : -1;
    return fd >= 0 && !file_has_writer(fd) && io_read_all(fd, MAX_STAGED_BYTES, &content) == 0 &&
           known_has(
               broker->deps.known,
               &(struct known_version){ path, &content, .executable = info->st_mode & S_IXUSR });
}

static void examine_named(struct named_search *search, const char *path)
{
    AUTO_FD int pinned = open_limited(AT_FDCWD, path, O_PATH | O_NOFOLLOW, RESOLVE_NO_SYMLINKS);
    struct stat info;
    if (pinned == -ENOENT || pinned == -ENOTDIR || text_equal(path, search->settings) ||
        search->unknown.count >= MAX_REMARKS)
        return;
    bool can_tell = pinned >= 0 && fstat(pinned, &info) == 0 && search->files_left;
    search->files_left -= can_tell;
    AUTO_DIR DIR *folder = can_tell && S_ISDIR(info.st_mode) ? opendir(fd_path(pinned).text) : NULL;
    if (!folder && !(can_tell && is_known_file(search->broker, path, pinned, &info)))
        string_list_add(&search->unknown, path);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        AUTO_FREE char *inner = path_join(path, entry->d_name);
        if (!text_equal(entry->d_name, ".") && !text_equal(entry->d_name, ".."))
            examine_named(search, inner);
    }
}

static void examine_matches(struct named_search *search, const char *pattern)
{
    AUTO_FREE char *path = script_pattern_path(pattern);
    if (path) {
        examine_named(search, path);
        return;
    }
    glob_t found = { 0 };
    int result = glob(pattern, GLOB_BRACE | GLOB_PERIOD | GLOB_ERR, NULL, &found);
    for (size_t i = 0; result == 0 && i < found.gl_pathc; i++)
        if (!text_ends(found.gl_pathv[i], "/.") && !text_ends(found.gl_pathv[i], "/.."))
            examine_named(search, found.gl_pathv[i]);
    if (result != 0 && result != GLOB_NOMATCH && errno != ENOENT)
        string_list_add(&search->unknown, pattern);
    globfree(&found);
}

bool named_files_are_known(struct broker *broker, const struct known_version *version, bool guard,
                           struct buffer *preview)
{
    const struct setup_proposal proposal = { version->path, version->content, version->symlink };
    AUTO_STRINGS struct string_list patterns = { 0 };
    if (!setup_watch_propose(broker, &proposal, guard, &patterns)) {
        buffer_add_text(preview, "! gatehouse could not tell which scripts it names\n");
        return false;
    }
    struct named_search search = { broker, version->path, .files_left = MAX_NAMED_FILES };
    for (size_t i = 0; i < patterns.count; i++)
        examine_matches(&search, patterns.items[i]);
    for (size_t i = 0; i < search.unknown.count; i++) {
        AUTO_FREE char *path = path_abbreviate(search.unknown.items[i], broker->deps.project->home);
        AUTO_FREE char *name = text_safe(path);
        buffer_add_format(preview, "! it names %s, which a run may have written; read that first\n",
                          name);
    }
    bool known = !search.unknown.count;
    string_list_release(&search.unknown);
    return known;
}
