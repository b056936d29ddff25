/* image_confine.h - confines a tool that reads an image, so that a fault in its handling of names
 * and links cannot touch the host. */
#pragma once

#include "share/base/error.h"

/* From now on this process can change only what is in the folder. It can also read the system's
 * programs and settings, its program and the source, which may be NULL. It has no network and no
 * capability, and can make no device. Needs a process with one thread. */
int image_confine(const char *folder, const char *program, const char *source, struct error *error);
