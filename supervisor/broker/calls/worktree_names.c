#include "supervisor/broker/calls/worktree_names.h"

#include "share/base/memory.h"
#include "share/base/path.h"
#include "share/base/text.h"

#include <fnmatch.h>

#define HEX "[0-9a-f]"

/* The first match counts, and * matches slashes too. The filesystem may ignore letter case, so the
 * patterns that restrict do so as well. */
static const struct {
    const char *pattern;
    enum shared_kind kind;
} kinds[] = {
    { "config", SHARED_UNGUARDED },
    { "config.lock", SHARED_UNGUARDED },
    { "hooks", SHARED_UNGUARDED },
    { "hooks/*", SHARED_UNGUARDED },
    { "description", SHARED_UNGUARDED },
    { "gc.pid", SHARED_UNGUARDED },
    { "gc.log", SHARED_UNGUARDED },
    { "opencode", SHARED_UNGUARDED },

    /* Git would apply a run's resolution of a conflict to the person's merges, so it ends with the
     * run. */
    { "rr-cache/*/postimage*", SHARED_TEMPORARY },
    { "rr-cache", SHARED_CONFLICT },
    { "rr-cache/*", SHARED_CONFLICT },

    { "lfs", SHARED_LFS_OBJECT },
    { "lfs/tmp", SHARED_LFS_OBJECT },
    { "lfs/tmp/*", SHARED_TEMPORARY },
    { "lfs/incomplete", SHARED_LFS_OBJECT },
    { "lfs/incomplete/*", SHARED_TEMPORARY },
    { "lfs/objects*", SHARED_LFS_OBJECT },
    { "lfs/*", SHARED_UNGUARDED },

    /* The policy's guards stage these, and staged files are not recorded as the run's. */
    { "modules/*/config.lock", SHARED_STATE },
    { "*config.worktree.lock", SHARED_STATE },
    { "*.lock", SHARED_TEMPORARY },
    { "packed-refs.new", SHARED_TEMPORARY },
    { "shallow_??????", SHARED_TEMPORARY },
    { "info/refs_??????", SHARED_TEMPORARY },
    { "logs/refs/.tmp-renamed-log", SHARED_TEMPORARY },
    { "info/refs", SHARED_CACHE },

    { "refs/*", SHARED_REF },
    { "logs/refs/*", SHARED_REFLOG },
    { "packed-refs", SHARED_PACKED_REFS },
    { "reftable/tables.list", SHARED_TABLE_LIST },
    { "reftable/*.ref", SHARED_TABLE },
    { "reftable/0x*", SHARED_TEMPORARY },
    { "worktrees/*/reftable/*.ref", SHARED_TABLE },
    { "worktrees/*/reftable/0x*", SHARED_TEMPORARY },

    { "objects", SHARED_OBJECT_FOLDER },
    { "objects/" HEX HEX, SHARED_OBJECT_FOLDER },
    { "objects/pack", SHARED_OBJECT_FOLDER },
    { "objects/info", SHARED_OBJECT_FOLDER },
    { "objects/info/commit-graphs", SHARED_OBJECT_FOLDER },
    { "objects/pack/multi-pack-index.d", SHARED_OBJECT_FOLDER },
    { "objects/" HEX HEX "/" HEX HEX HEX HEX "*", SHARED_LOOSE_OBJECT },
    { "objects/info/packs_??????", SHARED_TEMPORARY },
    { "objects/info/commit-graphs/tmp_*", SHARED_TEMPORARY },
    { "objects/info/commit-graph*", SHARED_CACHE },
    { "objects/info/packs", SHARED_CACHE },
    { "objects/info/*", SHARED_STATE },
    { "objects/pack/*.pack", SHARED_PACK },
    { "objects/pack/*.idx", SHARED_PACK },
    { "objects/pack/*.promisor", SHARED_PACK_MARK },
    { "objects/pack/multi-pack-index.d/tmp_*", SHARED_TEMPORARY },
    { "objects/pack/multi-pack-index*", SHARED_CACHE },
    { "objects/pack/*.bitmap", SHARED_CACHE },
    { "objects/pack/*.rev", SHARED_CACHE },
    { "objects/pack/*.mtimes", SHARED_CACHE },
    { "objects/*", SHARED_TEMPORARY },
};

enum shared_kind shared_kind_of(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (fnmatch(kinds[i].pattern, name, kinds[i].kind == SHARED_UNGUARDED ? 0 : FNM_CASEFOLD) ==
            0)
            return kinds[i].kind;
    return SHARED_STATE;
}

char *shared_locked_name(const char *name)
{
    bool is_lock = text_ends(name, ".lock") || text_equal(name, "packed-refs.new");
    return is_lock ? memory_copy(name, (size_t)(strrchr(name, '.') - name)) : NULL;
}

char *shared_ref_title(const char *ref)
{
    static const char *const titles[][3] = {
        { "refs/heads/gatehouse/", "another run's branch ", "gatehouse/" },
        { "refs/heads/", "the branch ", "" },
        { "refs/tags/", "the tag ", "" },
        { "refs/remotes/", "the remote-tracking branch ", "" },
        { "refs/replace/", "the replacement that git shows in place of ", "" },
        { "", "the ref ", "" },
    };
    size_t i = 0;
    while (!text_starts(ref, titles[i][0]))
        i++;
    AUTO_FREE char *safe = text_safe(ref + strlen(titles[i][0]));
    return text_equal(ref, "refs/stash") ? string_copy("the stash")
           : text_equal(ref, "HEAD")     ? string_copy("the main worktree's HEAD")
                                     : string_format("%s%s%s", titles[i][1], titles[i][2], safe);
}

/* Changes for which the file's name would tell a person little. */
static const struct {
    const char *pattern;
    const char *subject;
    const char *effect;
} effects[] = {
    { "", "", "the repository's git folder, with all its history" },
    { "refs", "refs", "the folder with every branch and tag" },
    { "logs", "logs", "every reflog, and with those the stash" },
    { "logs/refs", "logs", "every reflog, and with those the stash" },
    { "packed-refs", "packed-refs", "the file that holds every packed branch and tag" },
    { "reftable*", "reftable", "the tables that hold every branch, tag and reflog" },
    { "HEAD", "main", "the main worktree's HEAD, which says what it has checked out" },
    { "index", "main", "the main worktree's index, which holds what is staged there" },
    { "logs/HEAD", "main", "the main worktree's reflog" },
    { "shallow", "shallow", "the list of commits at which the history is cut off, for everyone" },
    { "info/grafts", "grafts", "the grafts, which give commits other parents for everyone" },
    { "info/exclude", "exclude", "the list of files that git ignores in every worktree" },
    { "info/attributes", "attributes", "the attributes that git gives files in every worktree" },
    { "objects/info/*alternates", "alternates",
      "the list of other repositories from which this one takes objects" },
    { "lfs*", "lfs", "large files that Git LFS stores for every worktree" },
    { "rr-cache*", "rr-cache",
      "resolutions of conflicts that git has recorded for every worktree" },
    { "worktrees", "worktrees", "the git state of every other worktree" },
    { "modules", "modules", "the repositories of the main worktree's submodules" },
};

static char *describe_named(const char *name, char **subject)
{
    size_t top = strcspn(name, "/") + 1;
    bool is_worktree = text_starts(name, "worktrees/");
    if (is_worktree || text_starts(name, "modules/")) {
        *subject = memory_copy(name, top + strcspn(name + top, "/"));
        AUTO_FREE char *own = text_safe(*subject + top);
        return is_worktree
                   ? string_format("the git state of the worktree %s, such as its HEAD and what is "
                                   "staged there",
                                   own)
                   : string_format("part of the repository of the main worktree's submodule %s",
                                   own);
    }
    AUTO_FREE char *safe = text_safe(name);
    bool is_main = name[strspn(name, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_")] == '\0' ||
                   text_starts(name, "rebase-") || text_starts(name, "sequencer");
    *subject = is_main ? string_copy("main") : memory_copy(name, top - 1);
    return string_format(
        is_main ? "the main worktree's %s" : "%s in the git folder that all worktrees share", safe);
}

static char *describe_thing(const char *name, bool *is_direct, char **subject)
{
    AUTO_FREE char *locked = shared_locked_name(name);
    enum shared_kind kind = shared_kind_of(name);
    if (kind == SHARED_TEMPORARY && !text_starts(name, "rr-cache/")) {
        AUTO_FREE char *safe = text_safe(locked ?: name);
        *subject = string_copy(name);
        return string_format("another git command's %s %s", locked ? "lock on" : "file", safe);
    }
    if (kind == SHARED_REF || kind == SHARED_REFLOG) {
        AUTO_FREE char *title = shared_ref_title(strstr(name, "refs/") ?: name);
        *is_direct = true;
        *subject = string_copy(name);
        return string_format("%s%s", kind == SHARED_REF ? "" : "the reflog of ", title);
    }
    for (size_t i = 0; i < COUNT_OF(effects); i++) {
        if (fnmatch(effects[i].pattern, name, 0) != 0)
            continue;
        *subject = string_copy(effects[i].subject);
        return string_copy(effects[i].effect);
    }
    return describe_named(locked ?: name, subject);
}

char *shared_describe(const char *name, bool deletes, char **subject)
{
    bool is_direct = false;
    AUTO_FREE char *thing = describe_thing(name, &is_direct, subject);
    return string_format("%s %s%s", deletes ? "deletes" : "changes", thing,
                         is_direct && !deletes ? " without git, so the result cannot be shown"
                                               : "");
}
