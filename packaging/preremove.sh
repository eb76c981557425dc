#!/bin/sh
# Removing the package stops the pods and removes the service. The settings and the data stay.
set -eu
case $1 in
remove | 0) ! grep -qs '"binary":"/usr/bin/skerry"' /etc/skerry/service.json || /usr/bin/skerry service uninstall --keep-data ;;
esac
