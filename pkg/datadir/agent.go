package datadir

import "path/filepath"

// What a node keeps outside its data directory, where other programs look for it.
const (
	// RunDir holds what is made anew at each start, and what a reboot must clear.
	RunDir           = "/run/skerry"
	ContainerdState  = RunDir + "/containerd"
	ContainerdSocket = ContainerdState + "/containerd.sock"
	KubeletRoot      = "/var/lib/kubelet"
	SystemCNIBin     = "/opt/cni/bin"
	SystemCNIConf    = "/etc/cni/net.d"
)

// Agent is a path in the directory of this host's node.
func (d Dir) Agent(elem ...string) string {
	return filepath.Join(append([]string{string(d), "agent"}, elem...)...)
}

// Manifests holds the Kubernetes objects that the user wants applied.
func (d Dir) Manifests() string { return d.server("manifests") }

// Bin holds the unpacked runtime, in a directory named for its hash.
func (d Dir) Bin() string { return filepath.Join(string(d), "bin") }

// CurrentBin leads to the runtime in use. Unlike its target, it stays the same through an upgrade.
func (d Dir) CurrentBin() string { return filepath.Join(d.Bin(), "current") }

// Membership records the cluster that this node belongs to, and its servers.
func (d Dir) Membership() string { return d.Agent("membership.json") }

// LocalNode tells commands on this host how its node last started.
func (d Dir) LocalNode() string { return d.Agent("local.json") }

// Images holds the image archives that the user wants imported.
func (d Dir) Images() string { return d.Agent("images") }

// StaticPods holds the pods that the kubelet runs without asking the cluster.
func (d Dir) StaticPods() string { return d.Agent("pod-manifests") }

// ContainerdRoot holds images and containers' files.
func (d Dir) ContainerdRoot() string { return d.Agent("containerd") }

// ContainerdDropIns holds the user's additions to containerd's configuration.
func (d Dir) ContainerdDropIns() string { return d.Agent("etc", "containerd", "config.toml.d") }

// KubeletDropIns holds the user's additions to the kubelet's configuration.
func (d Dir) KubeletDropIns() string { return d.Agent("etc", "kubelet.conf.d") }

// CNIConf holds the configuration of the built-in pod network.
func (d Dir) CNIConf() string { return d.Agent("etc", "cni", "net.d") }

// DNSOwner names the DNS process that should be serving.
func (d Dir) DNSOwner() string { return d.Agent("dns-owner") }
