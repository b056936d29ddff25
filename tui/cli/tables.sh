#!/bin/sh
# Prints the C tables of subcommands and embedded files. Usage: tables.sh 'cmd_NAME...' FILE...
set -eu

echo '#include "share/base/embedded.h"'
echo '#include "tui/cli/options/subcommand.h"'
for name in $1; do
    echo "extern const struct subcommand $name;"
done
echo 'const struct subcommand *const subcommands[] = {'
for name in $1; do
    echo "&$name,"
done
echo 'NULL };'
shift

echo 'const struct embedded_file embedded_files[] = {'
for file; do
    echo "{ \"$file\", \"\""
    od -An -v -to1 "$file" | sed 's/ /\\/g; s/.*/"&"/'
    echo ", $(wc -c <"$file") },"
done
echo '{ NULL, NULL, 0 } };'
