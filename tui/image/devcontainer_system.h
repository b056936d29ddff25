/* devcontainer_system.h - makes a system from a project's devcontainer.json. */
#pragma once

#include "supervisor/rules/project.h"

struct devcontainer_request {
    const char *name; /* the system's */
    const char *file; /* NULL for the one that the project has */
    bool may_build;   /* without a question */
};

int devcontainer_system_create(const struct project *project,
                               const struct devcontainer_request *request, struct error *error);
