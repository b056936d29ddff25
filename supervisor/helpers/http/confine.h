/* confine.h - takes from the helper all but memory and the descriptors that it is given. */
#pragma once

#include "share/base/error.h"

/* For good. The process must have one thread. */
int confine_helper(struct error *error);
