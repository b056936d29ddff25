/* report_tree.h - prints a report's commands as a tree. */
#pragma once

#include "tui/cli/print/report_section.h"

void report_tree_print(struct report_section *section, const struct tally *commands);
