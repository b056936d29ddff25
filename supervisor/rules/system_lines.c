#include "supervisor/rules/system_lines.h"

#include "share/base/memory.h"
#include "supervisor/system/system_store.h"

#include <string.h>

/* What package managers and packages' scripts keep of the host's packages, beyond the databases
 * that every run may read. None of it is a log, or holds passwords or a service's data. */
static const char package_records[] =
    "cache/debconf/config.dat* cache/debconf/templates.dat* cache/apk cache/cracklib "
    "cache/dictionaries-common cache/dnf cache/libdnf5 cache/pacman cache/swcatalog "
    "lib/alternatives lib/apache2 lib/aspell lib/ca-certificates-java lib/command-not-found "
    "lib/dictionaries-common lib/dnf lib/emacsen-common lib/gems lib/ghc lib/ghostscript "
    "lib/ispell lib/locales lib/man-db lib/pam lib/php/modules lib/python lib/sgml-base "
    "lib/shells.state lib/swcatalog lib/systemd/catalog lib/systemd/deb-systemd-* "
    "lib/tex-common lib/texmf lib/ubuntu-advantage/apt-esm lib/ucf lib/update-notifier lib/vim "
    "lib/xkb lib/xml-core";

static void allow_package_records(struct lines *lines)
{
    AUTO_FREE char *names = string_copy(package_records);
    for (char *rest = names, *name; (name = strsep(&rest, " "));) {
        AUTO_FREE char *text = string_format("allow read /var/%s", name);
        lines_add(lines,
                  &(struct line){
                      .text = text, .origin = "systems", .layer = LAYER_BASE, .shipped = true });
    }
}

int system_lines_add(struct policy_reading *reading, const char *reference, const char *project)
{
    AUTO_SYSTEM struct system system = { 0 };
    int result = system_open(reference, project, &system, reading->error);
    const struct string_list *own = &system.state.policy;
    for (size_t i = 0; result == 0 && i < own->count; i++)
        result = policy_files_add_line(reading, &(struct line){ .text = own->items[i],
                                                                .origin = SYSTEM_ORIGIN,
                                                                .layer = LAYER_PROFILE });
    if (result == 0 && system.state.base == SYSTEM_BASE_HOST)
        allow_package_records(reading->lines);
    return result;
}
