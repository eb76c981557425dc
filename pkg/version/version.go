// Package version names this build of skerry and the upstream programs inside it.
package version

import (
	"fmt"

	etcdversion "go.etcd.io/etcd/api/v3/version"
	kubeversion "k8s.io/component-base/version"
)

// These are set by the linker; see scripts/ldflags.sh.
var skerry, containerd = "v0.0.0-unknown", "v0.0.0-unknown"

// Set is the versions that one binary holds.
type Set struct {
	Skerry     string `json:"skerry"`
	Kubernetes string `json:"kubernetes"`
	Etcd       string `json:"etcd"`
	Containerd string `json:"containerd,omitempty"`
}

// Current returns the versions of the running binary.
func Current() Set {
	return Set{Skerry: skerry, Kubernetes: kubeversion.Get().GitVersion, Etcd: "v" + etcdversion.Version, Containerd: containerd}
}

func (s Set) String() string {
	return fmt.Sprintf("%s (Kubernetes %s, etcd %s, containerd %s)", s.Skerry, s.Kubernetes, s.Etcd, s.Containerd)
}
