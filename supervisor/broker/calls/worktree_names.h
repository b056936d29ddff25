/* worktree_names.h - what each name in a repository's common git folder means to git. A name is a
 * path relative to that folder. Nothing here looks at a file. Any thread. */
#pragma once

#include <stdbool.h>

enum shared_kind {
    SHARED_STATE,     /* of another worktree or the whole repository, or unknown */
    SHARED_UNGUARDED, /* it holds no work, or a guard of the policy covers it */
    SHARED_TEMPORARY, /* a lock, or a file that git reads only once it has another name */
    SHARED_CACHE,     /* git believes it, and can do without it */
    SHARED_REF,       /* or a folder of them, as for the next */
    SHARED_REFLOG,
    SHARED_PACKED_REFS,
    SHARED_TABLE_LIST, /* reftable/tables.list */
    SHARED_TABLE,
    SHARED_CONFLICT,   /* in rr-cache, other than a resolution */
    SHARED_LFS_OBJECT, /* or a folder of Git LFS */
    SHARED_OBJECT_FOLDER,
    SHARED_LOOSE_OBJECT,
    SHARED_PACK,      /* or its index */
    SHARED_PACK_MARK, /* a .promisor file */
};

enum shared_kind shared_kind_of(const char *name);

/* The name that a lock, or packed-refs.new, is to replace; else NULL. The caller frees it. */
char *shared_locked_name(const char *name);

/* What a change to the name would do, as the end of a sentence that starts with "It". Names that
 * one answer covers get the same subject. The caller frees both. */
char *shared_describe(const char *name, bool deletes, char **subject);

/* As in "the branch main", and safe to show. The caller frees it. */
char *shared_ref_title(const char *ref);
