/* own_files.h - files in which only the run can have put a credential, such as a key that its tests
 * have just made. Any thread.
 *
 * The broker makes each of the run's opens, and inotify reports each close after writing. More
 * closes than opens mean that somebody else has written, as when a person fills in a template. */
#pragma once

#include <stdbool.h>

struct broker;
struct own_files;

struct own_files *own_files_new(void);

/* The file hides nothing from the run now. `writers` is how many opens for writing it has that are
 * not counted yet. */
void own_files_add(struct own_files *own, const char *path, int fd, unsigned writers);

bool own_files_has(struct own_files *own, int fd);

/* Loop thread, once the run's processes are gone. Has each file's content remembered for the
 * project's later runs (known_add_written), and then calls broker->finished there. */
void own_files_finish(struct broker *broker);
