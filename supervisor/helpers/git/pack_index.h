/* pack_index.h - which objects a repository's packs hold. The current directory is the git folder.
 * For the sharing job only. A pack whose index cannot be read counts as holding nothing. */
#pragma once

#include "supervisor/helpers/git/git_id.h"

/* Whether newer packs hold every object of the pack with that index, a path. */
bool pack_index_is_superseded(const char *index);

/* Appends the id of each loose object that a pack holds too. */
void pack_index_list_packed_loose(struct buffer *ids);
