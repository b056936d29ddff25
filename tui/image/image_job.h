/* image_job.h - what the steps that make a system from an image share. */
#pragma once

#include "share/base/json.h"
#include "supervisor/rules/project.h"

struct image_job {
    const struct project *project;
    const char *name; /* the system's */
    char *work;       /* the tools' folder, which is removed at the end */
    char *tree;       /* the image's root, in that folder */

    /* The image's configuration, with such keys as `architecture` and `config`. */
    struct json_object *settings;

    /* The system's variables as NAME=VALUE, and the same with each value as a policy word. */
    struct string_list values;
    struct string_list words;

    struct string_list policy;
    struct error *error;
};

/* The tree's name within the tools' folder. */
#define IMAGE_TREE "root"
