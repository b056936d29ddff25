/* prebuilt.h - this machine's seccomp programs, made when gatehouse is built, since libseccomp
 * takes milliseconds over each. print_filters.c writes the table. */
#pragma once

#include "supervisor/sandbox/seccomp_filter.h"

#include <linux/filter.h>

struct prebuilt_filter {
    struct filter_options options; /* it serves later Landlock versions too, up to the next row's */
    const struct sock_filter *code;
    size_t size;
};

/* Ends with a zeroed row. */
extern const struct prebuilt_filter prebuilt_filters[];

/* What filter_build would make. NULL for another architecture, or without Landlock. */
const struct prebuilt_filter *prebuilt_filter_find(const struct filter_options *options);
