#!/bin/sh
# An upgrade restarts a service that runs this binary. A first installation starts nothing, since
# only the user knows the host's role.
set -eu
if ! grep -qs '"binary":"/usr/bin/skerry"' /etc/skerry/service.json; then
	echo "To start skerry, run: sudo /usr/bin/skerry service install"
elif systemctl --quiet is-active skerry 2>/dev/null || rc-service --quiet skerry status 2>/dev/null; then
	/usr/bin/skerry service install --skip-enable
fi
