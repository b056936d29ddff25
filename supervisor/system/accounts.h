/* accounts.h - a system's files of users and groups. Each function adds some of them to a layer. */
#pragma once

#include "share/base/string_list.h"
#include "supervisor/system/layer_files.h"

/* An image's files, with an entry for this user and this user's group. */
void accounts_add_user(const char *image, const char *home, struct layer_files *layer);

/* An /etc/shadow and /etc/gshadow for the host's accounts, with no passwords. useradd needs those
 * files, and the host's are never opened. */
void accounts_replace_shadow(struct layer_files *layer);

/* Adds the host's missing accounts to each of passwd, group, shadow and gshadow that the trees
 * have. */
void accounts_merge_host(const struct string_list *trees, struct layer_files *layer);
