#include "supervisor/sandbox/prebuilt.h"

static bool serves(const struct filter_options *made, const struct filter_options *wanted)
{
    return made->architecture == wanted->architecture && made->landlock <= wanted->landlock &&
           made->flat == wanted->flat && made->walled == wanted->walled &&
           made->trap_forks == wanted->trap_forks;
}

const struct prebuilt_filter *prebuilt_filter_find(const struct filter_options *options)
{
    const struct prebuilt_filter *newest = NULL;
    for (const struct prebuilt_filter *row = prebuilt_filters; row->code; row++)
        if (serves(&row->options, options))
            newest = row;
    return newest;
}
