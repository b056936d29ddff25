/* runner_folder.h - where a package runner such as npx has unpacked the agent, in the runner's own
 * cache or in a temporary folder. Any thread.
 *
 * That folder is taken as it is found, unless a command of this run has changed it, and is closed
 * to commands from then on. The commands of `setup` lines, services and `exec` can come first. */
#pragma once

#include "policies/request.h"

struct runner_folder;

struct runner_folder *runner_folder_new(void);

/* NULL if none has been chosen. */
const char *runner_folder_get(struct runner_folder *runner);

/* Chooses the folder with the node_modules that holds this file, if it still can. */
void runner_folder_choose(struct runner_folder *runner, const char *file);

/* From now on none can be chosen. */
void runner_folder_close(struct runner_folder *runner);

/* Notes that a file was hidden from the runner. True the first time. */
bool runner_folder_note_hidden(struct runner_folder *runner);

/* Call it for each write by a command. False if that would change the chosen folder. */
bool runner_folder_admits(struct runner_folder *runner, const struct request *request);
