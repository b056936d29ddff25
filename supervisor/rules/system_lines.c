#include "supervisor/rules/system_lines.h"

#include "share/base/memory.h"
#include "supervisor/system/system_store.h"

/* What package managers and packages' scripts keep of the host's packages, beyond the databases
 * that every run may read. None of it is a log, or holds passwords or a service's data. */
static const char *const package_records[] = {
    "allow read /var/cache/debconf/{config,templates}.dat*",
    "allow read /var/cache/{cracklib,dictionaries-common,dnf,libdnf5,pacman,apk,swcatalog}",
    "allow read /var/lib/{ucf,pam,shells.state,alternatives,dnf,locales,python,swcatalog}",
    "allow read /var/lib/systemd/{catalog,deb-systemd-*}",
    "allow read /var/lib/{sgml-base,xml-core,tex-common,texmf,emacsen-common,ghostscript,vim}",
    "allow read /var/lib/{dictionaries-common,aspell,ispell,man-db,xkb,ghc,gems,php/modules}",
    "allow read /var/lib/{ca-certificates-java,apache2,update-notifier,command-not-found}",
    "allow read /var/lib/ubuntu-advantage/apt-esm",
};

int system_lines_add(struct policy_reading *reading, const char *reference, const char *project)
{
    AUTO_SYSTEM struct system system = { 0 };
    int result = system_open(reference, project, &system, reading->error);
    const struct string_list *own = &system.state.policy;
    for (size_t i = 0; result == 0 && i < own->count; i++)
        result = policy_files_add_line(reading, &(struct line){ .text = own->items[i],
                                                                .origin = SYSTEM_ORIGIN,
                                                                .layer = LAYER_PROFILE });
    bool over_host = result == 0 && system.state.base == SYSTEM_BASE_HOST;
    for (size_t i = 0; over_host && i < COUNT_OF(package_records); i++)
        lines_add(reading->lines, &(struct line){ .text = package_records[i],
                                                  .origin = "systems",
                                                  .layer = LAYER_BASE,
                                                  .shipped = true });
    return result;
}
