/* image_source.h - tells where an image is from the way that it is named. */
#pragma once

#include "share/base/cleanup.h"
#include "share/base/error.h"

enum image_place {
    IMAGE_IN_REGISTRY,
    IMAGE_IN_LAYOUT,
    IMAGE_IN_ARCHIVE,
    IMAGE_IN_DOCKER, /* docker-daemon:NAME */
    IMAGE_IN_PODMAN, /* containers-storage:NAME, which buildah shares */
};

struct image_source {
    enum image_place place;
    char *path; /* of a layout or an archive, resolved; else NULL */
    char *name; /* which image of that place; NULL for the only one of a layout or an archive */
};

#define AUTO_IMAGE_SOURCE AUTO(image_source_release)

/* Both fill a zeroed source. The second takes only a registry's image: a project's file must not
 * be able to name the person's files. */
int image_source_parse(const char *text, struct image_source *source, struct error *error);
int image_source_parse_reference(const char *text, struct image_source *source,
                                 struct error *error);

void image_source_release(struct image_source *source);
