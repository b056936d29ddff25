/* setting_winner.h - which line sets a setting, where several would. */
#pragma once

#include "policies/parse/parse_internal.h"

/* What the reader of a setting returns to have its usage shown. */
enum { USAGE_ERROR = 2 };

/* The line that has set one setting so far. */
struct setting_winner {
    unsigned rank; /* layer, then include depth; the lowest wins */
    size_t index;  /* of the value, where the setting is an array */
    bool tied;     /* the line before had the same rank */
};

unsigned setting_line_rank(const struct line *line);

/* The rank of the line that has set it so far, or UINT_MAX. */
unsigned setting_rank(struct policy_builder *builder, const char *setting, const char *name);

/* Records that the current line sets this setting and name. Returns NULL if a line of higher
 * precedence has set it; at equal precedence the later line wins. The first line to set it supplies
 * the index. */
struct setting_winner *setting_compete(struct policy_builder *builder, const char *setting,
                                       const char *name, size_t index);
