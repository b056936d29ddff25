/* system_check.h - tries what a run in a system needs of the kernel and of the state folder. */
#pragma once

#include "share/base/error.h"

/* Enters a tiny system in a child, and changes it. It leaves nothing behind. */
int system_check_try(struct error *error);
