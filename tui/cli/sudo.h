/* sudo.h - the sudo of a system: gatehouse itself, started by that name within the run. It asks
 * the broker for root's pretended ids, and becomes the command. */
#pragma once

/* Returns an exit status, unless the command starts. */
int sudo_main(int argc, char **argv);
