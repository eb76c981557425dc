#!/bin/sh
# Usage: deps.sh build|test|lint|release
# Installs the programs that a make target needs beside Go, with the host's package manager.
set -eu

missing=
# need PROGRAM DEBIAN-PACKAGE FEDORA-PACKAGE
need() {
	PATH=$PATH:/usr/sbin:/sbin command -v "$1" >/dev/null || want "$2" "${3:-}"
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
		need systemctl systemd systemd
		need ssh openssh-client openssh-clients
		need curl curl curl
		# The tests' images are made of it, so it must need no library.
		{ command -v busybox && ! ldd "$(command -v busybox)"; } >/dev/null 2>&1 || want busybox-static busybox
	fi
	;;
release)
	command -v apt-get >/dev/null || { echo "A release is made on Debian or Ubuntu, which have the cross compilers." >&2 && exit 1; }
	for pair in amd64:x86_64 arm64:aarch64; do
		arch=${pair%:*} machine=${pair#*:}
		[ "$arch" != "$(dpkg --print-architecture)" ] || continue
		need "qemu-$machine-static" qemu-user-static
		if ! CC=$machine-linux-gnu-gcc links_seccomp; then
			if [ "$(id -u)" = 0 ]; then dpkg --add-architecture "$arch"; else sudo dpkg --add-architecture "$arch"; fi
			want "gcc-$(echo "$machine" | tr _ -)-linux-gnu libc6-dev-$arch-cross libseccomp-dev:$arch"
		fi
	done
	;;
lint) need shellcheck shellcheck ShellCheck ;;
*) echo "usage: $0 build|test|lint|release" >&2 && exit 2 ;;
esac
[ -n "$missing" ] || exit 0

sudo=
[ "$(id -u)" = 0 ] || sudo=sudo
echo "Installing$missing"
# shellcheck disable=SC2086 # one word for each package
if command -v apt-get >/dev/null; then
	$sudo apt-get update -qq
	$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
elif command -v dnf >/dev/null; then
	$sudo dnf install -y $missing
elif command -v apk >/dev/null; then
	$sudo apk add $missing
else
	echo "Install these with your package manager, and try again:$missing" >&2
	exit 1
fi
