#!/bin/sh
# Usage: install-binary.sh BINARY DIR
# Puts BINARY into DIR as skerry, in one step, so that a running server is not disturbed.
set -eu
binary=$1 dir=$2

sudo=
mkdir -p "$dir" 2>/dev/null && [ -w "$dir" ] || sudo=sudo
$sudo mkdir -p "$dir"
$sudo install -m 0755 "$binary" "$dir/.skerry.new"
$sudo mv -f "$dir/.skerry.new" "$dir/skerry"
echo "Installed $dir/skerry"
