/* new_file.h - the file that a process has just created and is still writing.
 *
 * tar, unzip and `cp -p` set the times of each file before they close it. That is part of making
 * the file, which has been judged, logged and journalled, so it is not done again. */
#pragma once

#include "supervisor/broker/serve/call.h"

/* The broker has created this file for the caller. */
void new_file_note(const struct call *call, int fd);

/* A copy of the caller's descriptor, if that is open for writing on the file that the caller's
 * process created last; else -1. */
int new_file_take(const struct call *call, int number);
