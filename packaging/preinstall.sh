#!/bin/sh
# Refuses, while the old binary is still in place, a package that could not take over its data.
# `make release` fills in the minor version of Kubernetes.
set -eu
new=''
grep -qs '"binary":"/usr/bin/skerry"' /etc/skerry/service.json && [ -x /usr/bin/skerry ] || exit 0
old=$(/usr/bin/skerry --version | sed -n 's/.*Kubernetes v1\.\([0-9]*\).*/\1/p')
if [ "$new" -lt "$old" ] || [ "$new" -gt $((old + 1)) ]; then
	echo "This host has Kubernetes 1.$old and the package has 1.$new; install a skerry with 1.$old or 1.$((old + 1))." >&2
	exit 1
fi
