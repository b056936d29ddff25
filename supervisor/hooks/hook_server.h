/* hook_server.h - takes the messages of a run's hooks to its step table, and replies with what the
 * model should know. A message can never give the run a right. Any thread but the loop's. */
#pragma once

#include "supervisor/known/known_versions.h"
#include "supervisor/process/step_table.h"

struct hook_server;

/* It lasts until the supervisor exits, and starts nothing. */
struct hook_server *hook_server_new(const struct known_deps *deps, struct steps *steps);

/* Reads one message from input, and may write a reply to output. Both stay the caller's. It takes
 * some seconds at worst, and ignores what it cannot use. */
void hook_server_serve(struct hook_server *server, int input, int output);

/* Takes out of one of the user's hooks' output what would make the agent act, and says so. */
void hook_server_check_reply(struct hook_server *server, struct buffer *output);
