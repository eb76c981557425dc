#!/bin/sh
# Usage: deps.sh test|lint
# Installs the programs that a make target needs beside Go, with the host's package manager.
set -eu

missing=
# need PROGRAM DEBIAN-PACKAGE FEDORA-PACKAGE
need() {
	if ! PATH=$PATH:/usr/sbin:/sbin command -v "$1" >/dev/null; then
		if command -v dnf >/dev/null; then missing="$missing $3"; else missing="$missing $2"; fi
	fi
}

case $1 in
test)
	# Only root's tests build hosts out of namespaces.
	if [ "$(id -u)" = 0 ]; then
		need ip iproute2 iproute
		need nft nftables nftables
		need nsenter util-linux util-linux
	fi
	;;
lint) need shellcheck shellcheck ShellCheck ;;
*) echo "usage: $0 test|lint" >&2 && exit 2 ;;
esac
[ -n "$missing" ] || exit 0

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
echo "Installing$missing"
# shellcheck disable=SC2086 # one word for each package
if command -v apt-get >/dev/null; then
	$sudo apt-get update -qq
	$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq $missing
elif command -v dnf >/dev/null; then
	$sudo dnf install -y $missing
elif command -v apk >/dev/null; then
	$sudo apk add $missing
else
	echo "Install these with your package manager, and try again:$missing" >&2
	exit 1
fi
