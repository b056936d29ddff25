#include "policies/parse/setting_winner.h"

#include <limits.h>
#include <string.h>

unsigned setting_line_rank(const struct line *line)
{
    return line->layer << 8 | line->depth;
}

static struct buffer make_key(const char *setting, const char *name)
{
    struct buffer key = { 0 };
    buffer_add(&key, setting, strlen(setting) + 1);
    buffer_add_text(&key, name);
    return key;
}

unsigned setting_rank(struct policy_builder *builder, const char *setting, const char *name)
{
    AUTO_BUFFER struct buffer key = make_key(setting, name);
    const struct setting_winner *winner = hash_table_get(&builder->winners, key.data, key.length);
    return winner ? winner->rank : UINT_MAX;
}

struct setting_winner *setting_compete(struct policy_builder *builder, const char *setting,
                                       const char *name, size_t index)
{
    unsigned rank = setting_line_rank(builder->line);
    AUTO_BUFFER struct buffer key = make_key(setting, name);
    struct setting_winner *winner = hash_table_get(&builder->winners, key.data, key.length);
    if (!winner) {
        winner = builder_new(builder, sizeof *winner);
        *winner = (struct setting_winner){ rank, index, false };
        hash_table_put(&builder->winners, key.data, key.length, winner);
        return winner;
    }
    if (winner->rank < rank)
        return NULL;
    winner->tied = winner->rank == rank;
    winner->rank = rank;
    return winner;
}
