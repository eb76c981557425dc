#!/bin/sh
# Usage: runtime.sh DIR
# Builds the programs that skerry embeds into DIR, at the versions in go.mod.
set -eu
out=$1
rm -rf "$out"
mkdir -p "$out"

version() { go list -m -f '{{.Version}}' "$1"; }
containerd=github.com/containerd/containerd/v2
plugins=github.com/containernetworking/plugins

go build -o "$out/" -ldflags "-s -w
	-X $containerd/version.Version=$(version $containerd)
	-X $plugins/pkg/utils/buildversion.BuildVersion=$(version $plugins)
	-X sigs.k8s.io/cri-tools/pkg/version.Version=$(version sigs.k8s.io/cri-tools)" \
	./cmd/containerd $containerd/cmd/containerd-shim-runc-v2 $containerd/cmd/ctr \
	$plugins/plugins/main/bridge $plugins/plugins/main/loopback $plugins/plugins/ipam/host-local \
	$plugins/plugins/meta/portmap $plugins/plugins/meta/bandwidth \
	sigs.k8s.io/cri-tools/cmd/crictl

CGO_ENABLED=1 go build -o "$out/" -tags seccomp,netgo,osusergo \
	-ldflags '-s -w -linkmode external -extldflags -static' github.com/opencontainers/runc

"${CC:-cc}" -Os -Wall -Werror -static -s -o "$out/pause" cmd/pause/pause.c
