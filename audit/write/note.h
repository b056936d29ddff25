/* note.h - see writer.h. */
#pragma once

#include "audit/write/writer.h"
