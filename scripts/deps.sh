#!/bin/sh
# Usage: deps.sh build|test|lint
# Installs the programs that a make target needs beside Go, with the host's package manager.
set -eu

missing=
# need PROGRAM DEBIAN-PACKAGE FEDORA-PACKAGE
need() {
	PATH=$PATH:/usr/sbin:/sbin command -v "$1" >/dev/null || want "$2" "$3"
}

# want DEBIAN-PACKAGES FEDORA-PACKAGES [ALPINE-PACKAGES]
want() {
	if command -v dnf >/dev/null; then
		missing="$missing $2"
	elif command -v apk >/dev/null; then
		missing="$missing ${3:-$1}"
	else
		missing="$missing $1"
	fi
}

links_seccomp() {
	printf '#include <seccomp.h>\nint main(void) { return !seccomp_version(); }\n' |
		"${CC:-cc}" -static -x c -o /dev/null - -lseccomp 2>/dev/null
}

case $1 in
build)
	# runc is linked statically with libseccomp.
	need pkg-config pkgconf pkgconf-pkg-config
	links_seccomp || want "gcc libc6-dev libseccomp-dev" "gcc glibc-static libseccomp-devel libseccomp-static" \
		"gcc musl-dev linux-headers libseccomp-dev libseccomp-static"
	;;
test)
	# Only root's tests build hosts out of namespaces.
	if [ "$(id -u)" = 0 ]; then
		need ip iproute2 iproute
		need nft nftables nftables
		need nsenter util-linux util-linux
		need iptables iptables iptables-nft
		# The tests' images are made of it, so it must need no library.
		{ command -v busybox && ! ldd "$(command -v busybox)"; } >/dev/null 2>&1 || want busybox-static busybox
	fi
	;;
lint) need shellcheck shellcheck ShellCheck ;;
*) echo "usage: $0 build|test|lint" >&2 && exit 2 ;;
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
