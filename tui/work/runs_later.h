/* runs_later.h - tells by its name whether a project's file is one that programs run or obey later,
 * outside the sandbox. It decides what a review shows first, and never what is allowed. */
#pragma once

/* "hook", "settings", "CI", "dependencies", "build" or "instructions"; or NULL. */
const char *runs_later_class(const char *path);
