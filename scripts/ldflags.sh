#!/bin/sh
# Prints the linker flags that give a binary its versions. VERSION overrides skerry's own.
set -eu
cd "$(dirname "$0")/.."

kube=$(awk '$1 == "k8s.io/kubernetes" { print $2 }' go.mod)
containerd=$(awk '$1 == "github.com/containerd/containerd/v2" { print $2 }' go.mod)
minor=$(echo "$kube" | cut -d. -f2)
if [ -z "${VERSION:-}" ]; then
	VERSION=$(git describe --tags --match 'v*' 2>/dev/null) ||
		VERSION=v0.0.0-$(git rev-parse --short=12 HEAD 2>/dev/null || echo unknown)
fi

printf '%s' "-s -w -X skerry/pkg/version.skerry=$VERSION -X skerry/pkg/version.containerd=$containerd"
for pkg in k8s.io/component-base/version k8s.io/client-go/pkg/version; do
	printf ' %s' "-X $pkg.gitVersion=$kube -X $pkg.gitMajor=1 -X $pkg.gitMinor=$minor -X $pkg.gitCommit="
done
echo
