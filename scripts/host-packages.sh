#!/bin/sh
# Usage: host-packages.sh DIR
# Unpacks into DIR the programs that only test hosts may have: installing them here would start an
# sshd, or add a second init system. Without apt it leaves DIR empty, and their tests are skipped.
set -eu
out=$1
[ ! -d "$out" ] && [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null || exit 0

mkdir -p "$out.new/usr/bin" "$out.new/usr/sbin" "$out.new/usr/lib"
cd "$out.new"
for dir in bin sbin lib; do ln -sfn "usr/$dir" "$dir"; done
apt-get update -qq
apt-get -qq -o APT::Sandbox::User=root download openssh-server libwrap0 libnsl2 sudo openrc librc1 libeinfo1
for package in *.deb; do
	dpkg-deb --fsys-tarfile "$package" | tar -x --keep-directory-symlink
	rm "$package"
done
cd - >/dev/null
mv "$out.new" "$out"
