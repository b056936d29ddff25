/* Each submodule gets a new repository where git would put it, in the worktree's own git folder. It
 * borrows the objects of the project's, and takes nothing else from there but its remote's URL. So
 * no git that runs here reads settings that a run could have written. */
#include "tui/client/worktree_submodules.h"

#include "audit/undo/nofollow_fs.h"
#include "audit/undo/run_tool.h"
#include "policies/redact/redact.h"
#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fcntl.h>

enum { MAX_DEPTH = 8, MAX_SUBMODULES = 1000 };

/* A repository of the new worktree's, and where the project has the same. */
struct superproject {
    const char *tree;
    const char *git_dir;
    const char *source_tree;
    const char *source_git_dirs[2]; /* the second may be NULL */
    unsigned depth;
};

struct submodule_walk {
    const char *workspace;
    int count;
    int seen;
    struct error *error;
};

static int add_below(struct submodule_walk *walk, const struct superproject *parent);

/* output may be NULL. */
static int run_git(struct submodule_walk *walk, const char *folder, const char *const *arguments,
                   struct buffer *output)
{
    AUTO_BUFFER struct buffer ignored = { 0 };
    int status =
        run_tool_git(walk->workspace, folder, arguments, NULL, output ?: &ignored, walk->error);
    return status > 0 ? -EIO : status;
}

#define GIT(walk, folder, output, ...)                                                             \
    run_git(walk, folder, (const char *const[]){ __VA_ARGS__, NULL }, output)

/* .gitmodules is the repository's, so a name or path there may try to lead out of its folder. */
static bool stays_below(const char *relative)
{
    AUTO_FREE char *clean = path_clean("/", relative);
    return *relative && text_equal(clean + 1, relative) && !strchr(relative, '\n');
}

static bool is_repository(const char *folder)
{
    AUTO_FREE char *objects = path_join(folder, "objects");
    return S_ISDIR(nofollow_stat_path(objects).mode);
}

static int refuse_detour(const char *path, const struct file_stat *info, void *data)
{
    bool plain = S_ISREG(info->mode) || S_ISDIR(info->mode);
    return plain && !text_ends(path, "/info/alternates") ? 0 : -ELOOP;
}

/* A run could lead git on to the objects of a repository that it may not read itself. */
static bool has_own_objects(const char *folder)
{
    AUTO_FREE char *objects = path_join(folder, "objects");
    return is_repository(folder) && nofollow_walk(objects, refuse_detour, NULL) == 0;
}

/* The caller frees the path. *absorbed says whether it lies in the project's git folder. */
static char *find_source(const struct superproject *parent, const char *name, const char *path,
                         bool *absorbed)
{
    for (size_t i = 0; i < COUNT_OF(parent->source_git_dirs) && parent->source_git_dirs[i]; i++) {
        AUTO_FREE char *folder = string_format("%s/modules/%s", parent->source_git_dirs[i], name);
        if (has_own_objects(folder))
            return TAKE(folder);
    }
    *absorbed = false;
    AUTO_FREE char *folder = string_format("%s/%s/.git", parent->source_tree, path);
    return has_own_objects(folder) ? TAKE(folder) : NULL;
}

/* The commit that the superproject records at that path, or NULL. The caller frees it. */
static char *find_commit(struct submodule_walk *walk, const char *tree, const char *path)
{
    static const char start[] = "160000 commit ";
    AUTO_BUFFER struct buffer entry = { 0 };
    if (GIT(walk, tree, &entry, "--literal-pathspecs", "ls-tree", "HEAD", "--", path) < 0 ||
        !text_starts(buffer_text(&entry), start))
        return NULL;
    return memory_copy(entry.data + strlen(start), strcspn(entry.data + strlen(start), "\t"));
}

static int write_line(struct submodule_walk *walk, const char *path, const char *text)
{
    AUTO_FREE char *folder = path_parent(path);
    AUTO_FREE char *line = string_format("%s\n", text);
    int result =
        io_make_folders(folder, 0777) ?: io_write_file(AT_FDCWD, path, line, strlen(line), 0666);
    return result < 0 ? error_errno(walk->error, result, "cannot write %s", path) : 0;
}

/* A URL with a password stays behind, since the run can read this repository's settings. */
static int copy_remote(struct submodule_walk *walk, const char *source, const char *tree)
{
    AUTO_FREE char *config = path_join(source, "config");
    AUTO_BUFFER struct buffer url = { 0 };
    if (!S_ISREG(nofollow_stat_path(config).mode) ||
        GIT(walk, tree, &url, "config", "-z", "--file", config, "--get", "remote.origin.url") < 0)
        return 0;
    AUTO_FREE char *redacted = redact_text(buffer_text(&url));
    return text_equal(redacted, url.data)
               ? GIT(walk, tree, NULL, "remote", "add", "--", "origin", url.data)
               : 0;
}

static int check_out(struct submodule_walk *walk, const struct superproject *new,
                     const char *commit, bool absorbed)
{
    const char *source = new->source_git_dirs[0];
    AUTO_FREE char *parent = path_parent(new->git_dir);
    AUTO_FREE char *objects = path_join(source, "objects");
    AUTO_FREE char *alternates = path_join(new->git_dir, "objects/info/alternates");
    AUTO_FREE char *attributes = path_join(new->git_dir, "info/attributes");
    AUTO_FREE char *shallow = path_join(source, "shallow");
    AUTO_FREE char *own_shallow = path_join(new->git_dir, "shallow");
    const char *format = strlen(commit) > 40 ? "--object-format=sha256" : "--object-format=sha1";
    io_make_folders(parent, 0777);
    int result = GIT(walk, new->tree, NULL, "init", "-q", "--template=", format,
                     "--separate-git-dir", new->git_dir)
                     ?: GIT(walk, new->tree, NULL, "config", "core.worktree", new->tree)
                     ?: write_line(walk, alternates, objects)
                     ?: write_line(walk, attributes, "* -filter");
    AUTO_FD int pinned =
        S_ISREG(nofollow_stat_path(shallow).mode) ? nofollow_pin(shallow, NULL) : -1;
    if (result == 0 && pinned >= 0) {
        AUTO_FD int from = nofollow_reopen(pinned, O_RDONLY);
        AUTO_FD int to = open(own_shallow, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
        if ((result = nofollow_copy(from, to)) < 0)
            error_errno(walk->error, result, "cannot copy %s", shallow);
    }
    if (result == 0)
        result = GIT(walk, new->tree, NULL, "checkout", "-q", "--no-recurse-submodules", "--detach",
                     commit)
                     ?: copy_remote(walk, source, new->tree);
    unlink(attributes);
    /* The run may read the project's git folder, but not its main worktree. */
    if (result == 0 && !absorbed && (result = GIT(walk, new->tree, NULL, "repack", "-qad")) == 0)
        unlink(alternates);
    return result;
}

static void take_back(const struct superproject *new)
{
    io_remove_tree(AT_FDCWD, new->git_dir);
    io_remove_tree(AT_FDCWD, new->tree);
    mkdir(new->tree, 0777);
}

static bool is_empty_folder(const char *path)
{
    AUTO_FD int pinned = S_ISDIR(nofollow_stat_path(path).mode) ? nofollow_pin(path, NULL) : -1;
    return pinned >= 0 && io_take_is_empty(nofollow_reopen(pinned, O_RDONLY | O_DIRECTORY));
}

/* One submodule's git folder must not lie in another's, where it could pass for its hooks. */
static bool is_free(const char *modules, const char *git_dir)
{
    AUTO_FREE char *folder = string_copy(git_dir);
    if (nofollow_stat_path(folder).mode)
        return false;
    while (*strrchr(folder, '/') = 0, strlen(folder) > strlen(modules))
        if (is_repository(folder))
            return false;
    return true;
}

static int add_submodule(struct submodule_walk *walk, const struct superproject *parent,
                         const char *name, const char *path)
{
    AUTO_FREE char *tree = path_join(parent->tree, path);
    AUTO_FREE char *modules = path_join(parent->git_dir, "modules");
    AUTO_FREE char *git_dir = path_join(modules, name);
    if (!stays_below(name) || !stays_below(path) || !is_empty_folder(tree) ||
        !is_free(modules, git_dir))
        return 0;
    AUTO_FREE char *commit = find_commit(walk, parent->tree, path);
    if (!commit)
        return 0;
    bool absorbed = true;
    AUTO_FREE char *source = find_source(parent, name, path, &absorbed);
    AUTO_FREE char *source_tree = path_join(parent->source_tree, path);
    const struct superproject new = { tree, git_dir, source_tree, { source }, parent->depth + 1 };
    if (source && check_out(walk, &new, commit, absorbed) == 0) {
        walk->count++;
        return add_below(walk, &new);
    }
    take_back(&new);
    notice_print("the submodule %s is left empty: %s", tree + strlen(walk->workspace) + 1,
                 source ? walk->error->message
                        : "the project has no clone of it with objects of its own; "
                          "`git submodule update --init --recursive` makes one");
    return 0;
}

static int add_below(struct submodule_walk *walk, const struct superproject *parent)
{
    static const char start[] = "submodule.", end[] = ".path";
    AUTO_FREE char *list = path_join(parent->tree, ".gitmodules");
    AUTO_BUFFER struct buffer output = { 0 };
    AUTO_STRINGS struct string_list entries = { 0 };
    if (parent->depth == MAX_DEPTH || !S_ISREG(nofollow_stat_path(list).mode) ||
        GIT(walk, parent->tree, &output, "config", "-z", "--file", list, "--get-regexp",
            "^submodule\\..+\\.path$") < 0)
        return 0;
    string_list_add_block(&entries, output.data, output.length);
    int result = 0;
    for (size_t i = 0; result == 0 && i < entries.count; i++) {
        char *path = entries.items[i], *key = strsep(&path, "\n");
        if (++walk->seen > MAX_SUBMODULES)
            return error_message(walk->error, E2BIG, "the project has more than %d submodules",
                                 MAX_SUBMODULES);
        if (!path || !text_ends(key, end) || strlen(key) < strlen(start) + strlen(end))
            continue;
        key[strlen(key) - strlen(end)] = 0;
        result = add_submodule(walk, parent, key + strlen(start), path);
    }
    return result;
}

int worktree_add_submodules(const struct project *original, const struct project *worktree,
                            struct error *error)
{
    struct submodule_walk walk = { worktree->workspace, .error = error };
    const struct superproject top = { worktree->workspace,
                                      worktree->git_dir,
                                      original->workspace,
                                      { original->git_dir, original->git_common_dir },
                                      0 };
    return add_below(&walk, &top) ?: walk.count;
}
