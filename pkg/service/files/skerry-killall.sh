#!/bin/sh
exec "$(dirname "$(readlink -f "$0")")/skerry" service killall "$@"
