/* retention.h - see journal_dir.h. */
#pragma once

#include "audit/undo/journal_dir.h"
