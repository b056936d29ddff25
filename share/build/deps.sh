#!/bin/sh
# Installs what the named make goals need and this machine lacks. Usage: deps.sh GOAL...
set -eu

# The goals that need it; how to tell that it is there; its Debian, Fedora and Arch packages.
table() {
    cat <<'END'
*                       program:cc             gcc                  gcc               gcc
*                       header:stdio.h         libc6-dev            glibc-devel       glibc
*                       header:curses.h        libncurses-dev       ncurses-devel     ncurses
*                       header:sqlite3.h       libsqlite3-dev       sqlite-devel      sqlite
*                       header:seccomp.h       libseccomp-dev       libseccomp-devel  libseccomp
*                       header:uv.h            libuv1-dev           libuv-devel       libuv
*                       header:json-c/json.h   libjson-c-dev        json-c-devel      json-c
*                       header:vterm.h         libvterm-dev         libvterm-devel    libvterm
*                       header:openssl/ssl.h   libssl-dev           openssl-devel     openssl
*                       header:http_parser.h   libhttp-parser-dev   http-parser-devel http-parser
*                       header:zlib.h          zlib1g-dev           zlib-devel        zlib
demo,test,bench,picture program:git            git                  git               git
demo,test,bench,picture program:curl           curl                 curl              curl
test,lint               header:cmocka.h        libcmocka-dev        libcmocka-devel   cmocka
test,bench,picture      python:pytest          python3-pytest       python3-pytest    python-pytest
test                    python:xdist           python3-pytest-xdist python3-pytest-xdist python-pytest-xdist
test,bench,picture      program:tmux           tmux                 tmux              tmux
test,bench              program:ip             iproute2             iproute           iproute2
test                    program:pgrep          procps               procps-ng         procps-ng
test                    program:patch          patch                patch             patch
test                    program:openssl        openssl              openssl           openssl
test                    file:/etc/ssl/certs/ca-*.crt ca-certificates ca-certificates ca-certificates
test                    program:gpg-agent      gnupg                gnupg2            gnupg
test                    program:ssh            openssh-client       openssh-clients   openssh
test                    program:sshd           openssh-server       openssh-server    openssh
test                    program:rsyslogd       rsyslog              rsyslog           rsyslog
fuzz,lint               program:clang          clang                clang             clang
fuzz                    runtime:fuzzer         libclang-rt-dev      compiler-rt       compiler-rt
test                    program:strace         strace               strace            strace
test-heavy              program:gdb            gdb                  gdb               gdb
test-heavy              program:byobu-launcher-install byobu        byobu             byobu
test-heavy              program:notify-send    libnotify-bin        libnotify         libnotify
test-heavy              program:dunst          dunst                dunst             dunst
test-heavy              program:dbus-daemon    dbus-daemon          dbus-daemon       dbus
test-heavy              program:Xvfb           xvfb                 xorg-x11-server-Xvfb xorg-server-xvfb
test-heavy              program:gh             gh                   gh                github-cli
test-heavy              program:git-lfs        git-lfs              git-lfs           git-lfs
test-heavy              program:chromium       chromium             chromium          chromium
test-heavy              program:go             golang-go            golang            go
test-heavy              program:javac          default-jdk-headless java-latest-openjdk-devel jdk-openjdk
test-heavy,test-agents  program:initdb         postgresql           postgresql-server postgresql
test-heavy,test-agents  program:redis-server   redis-server         valkey-compat-redis valkey
test-heavy,test-systems program:musl-gcc       musl-tools           musl-gcc          musl
test-heavy,test-agents,test-systems,bench program:npm       npm                  npm               npm
test-heavy,bench        python:ensurepip       python3-venv         python3           python
test-systems,test-agents program:dpkg-deb       dpkg                 dpkg              dpkg
test-systems,test-agents program:skopeo         skopeo               skopeo            skopeo
test-systems,test-agents program:umoci          umoci                umoci             umoci
test-systems,test-agents program:docker-registry docker-registry docker-distribution distribution
test-systems,test-agents program:busybox        busybox-static       busybox           busybox
test-agents             program:bash-static    bash-static          bash              bash
test-systems            python:pip             python3-pip          python3-pip       python-pip
test-systems            program:podman         podman               podman            podman
test-systems            program:buildah        buildah              buildah           buildah
test-systems            program:zstd           zstd                 zstd              zstd
test-systems            program:xz             xz-utils             xz                xz
test-systems            program:bzip2          bzip2                bzip2             bzip2
test-kernels            program:mmdebstrap     mmdebstrap           mmdebstrap        mmdebstrap
test-kernels            program:depmod         kmod                 kmod              kmod
test-kernels            program:qemu-system-x86_64 qemu-system-x86  qemu-system-x86   qemu-system-x86
test-kernels            program:qemu-system-aarch64 qemu-system-arm qemu-system-aarch64 qemu-system-aarch64
test-arm64,test-kernels program:aarch64-linux-gnu-gcc gcc-aarch64-linux-gnu gcc-aarch64-linux-gnu aarch64-linux-gnu-gcc
test-arm64,test-kernels file:/usr/aarch64-linux-gnu/include/stdio.h libc6-dev-arm64-cross sysroot-aarch64-glibc aarch64-linux-gnu-glibc
deb,test-heavy          program:dpkg-shlibdeps dpkg-dev             dpkg-dev          dpkg
bench                   program:bwrap          bubblewrap           bubblewrap        bubblewrap
bench                   program:rg             ripgrep              ripgrep           ripgrep
lint,format             program:clang-format   clang-format         clang-tools-extra clang
lint                    program:clang-tidy     clang-tidy           clang-tools-extra clang
lint                    program:shellcheck     shellcheck           ShellCheck        shellcheck
lint                    program:flake8         flake8               python3-flake8    flake8
END
}

is_needed() {
    [ "$1" != '*' ] || return 0
    for goal in $goals; do
        case ,$1, in *,"$goal",* | *,"${goal%%-*}",*) return 0 ;; esac
    done
    return 1
}

is_there() {
    name=${1#*:}
    case $1 in
    program:initdb) command -v initdb || ls /usr/lib/postgresql/*/bin/initdb ;;
    program:*) PATH=$PATH:/usr/sbin:/sbin command -v "$name" ;;
    header:*) echo "#include <$name>" | ${CC:-cc} -E - ;;
    python:*) /usr/bin/python3 -c "import $name" ;;
    file:*) eval "ls $name" ;;
    runtime:*) ls "$(clang -print-resource-dir)"/lib/*/libclang_rt."$name"*.a ;;
    esac >/dev/null 2>&1
}

goals=$*
debian='' fedora='' arch=''
while read -r users test on_debian on_fedora on_arch; do
    if is_needed "$users" && ! is_there "$test"; then
        debian="$debian $on_debian" fedora="$fedora $on_fedora" arch="$arch $on_arch"
    fi
done <<END
$(table)
END
[ -n "$debian" ] || exit 0

if ! command -v apt-get >/dev/null; then
    printf '%s\n' 'Some packages are missing. Install them, then run make again:' \
        "  Fedora: sudo dnf install$fedora" "  Arch:   sudo pacman -S$arch" \
        "  Others: what Debian calls$debian" >&2
    exit 1
fi
sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
echo "Installing:$debian"
for package in $debian; do
    case $package in openssh-server | rsyslog | docker-registry | postgresql | redis-server)
        echo "Note: $package starts a service, which the tests do not need." ;;
    esac
done
$sudo apt-get update -qq
# shellcheck disable=SC2086
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $debian
