#!/bin/sh
# Makes a package of a tree that `make install` has filled. Usage: deb.sh TREE VERSION FOLDER
set -eu
tree=$(realpath "$1") version=$2 folder=$3
here=$(dirname "$0")
umask 022

strip --remove-section=.comment "$tree/usr/bin/gatehouse"
gzip -9n "$tree"/usr/share/man/man?/*

# dpkg-shlibdeps wants to be in a source package, and an empty control file is enough.
mkdir "$tree/debian"
: >"$tree/debian/control"
depends=$(cd "$tree" && dpkg-shlibdeps -O usr/bin/gatehouse 2>debian/log) ||
    { cat "$tree/debian/log" >&2 && exit 1; }
rm -r "$tree/debian"

architecture=$(dpkg --print-architecture)
size=$(du -sk "$tree" | cut -f1)
install -D -m 755 -t "$tree/DEBIAN" "$here/postinst" "$here/prerm"
(cd "$tree" && find usr -type f -exec md5sum {} + | sort -k2 >DEBIAN/md5sums)
cat >"$tree/DEBIAN/control" <<END
Package: gatehouse
Version: $version
Architecture: $architecture
Maintainer: ${DEBFULLNAME:-gatehouse} <${DEBEMAIL:-root@localhost}>
Installed-Size: $size
Depends: ${depends#shlibs:Depends=}
Recommends: git, curl, ca-certificates
Section: devel
Priority: optional
Description: supervisor for coding agents
 gatehouse runs a coding agent in a sandbox. Ordinary work goes through
 unasked. A file, host or command beyond that is held in mid-call while a
 person answers in a terminal dashboard, and every decision is recorded.
END
package=$folder/gatehouse_${version}_$architecture.deb
dpkg-deb --root-owner-group --build "$tree" "$package" >/dev/null
echo "$package"
