/* dashboard_child.h - starts a program without the dashboard's descriptors and signal settings. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* streams become its standard input, output and error; for -1 it keeps ours. */
int dashboard_child_start(const char *program, char *const *argv, const int streams[3],
                          bool own_session, pid_t *pid);
