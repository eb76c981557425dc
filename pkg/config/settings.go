// Package config turns flags, the environment and config files into checked, typed options.
package config

import (
	"slices"
	"strings"
)

// Kind is the shape of a setting's value.
type Kind int

// The kinds.
const (
	// Single takes one value.
	Single Kind = iota
	// Switch is on or off.
	Switch
	// List may be repeated, and splits each value at commas.
	List
	// Repeated may be repeated, and keeps commas.
	Repeated
)

// Setting is one flag of `skerry server`, which is also a config key and an environment variable.
type Setting struct {
	Name  string
	Short string
	Kind  Kind
	Group string
	// Usage names the value in `backticks`.
	Usage   string
	Default string
	// DefaultText describes a default that depends on the host or the cluster.
	DefaultText string
	// K3sEnv is the variable that k3s users know, where it differs from SKERRY_ plus the name.
	K3sEnv string
	Secret bool
}

// ForAgents reports whether `skerry agent` takes the setting.
func (s Setting) ForAgents() bool {
	return s.Group == nodeGroup || slices.Contains(strings.Fields("server token token-file config data-dir debug log-format node-name node-ip kubelet-arg kube-proxy-arg"), s.Name)
}

const nodeGroup = "Node"

// IsList reports whether the setting may be given more than once.
func (s Setting) IsList() bool { return s.Kind == List || s.Kind == Repeated }

// Env returns the setting's environment variables, the one that wins first.
func (s Setting) Env() []string {
	own := "SKERRY_" + strings.ToUpper(strings.ReplaceAll(s.Name, "-", "_"))
	if s.K3sEnv != "" {
		return []string{s.K3sEnv, own}
	}
	return []string{own}
}

// Settings lists every setting, in the order of the reference.
func Settings() []Setting {
	return slices.Concat(
		group("Cluster",
			Setting{Name: "cluster-init", Kind: Switch, Usage: "Found a cluster, unless this host has one or is given --server"},
			Setting{Name: "server", Short: "s", Kind: List, K3sEnv: "SKERRY_URL", Usage: "Join the cluster of the server at `URL`"},
			Setting{Name: "token", Short: "t", Secret: true, Usage: "The cluster's `TOKEN`", DefaultText: "the founder makes a random one"},
			Setting{Name: "token-file", Usage: "Read the token from `FILE`"},
			Setting{Name: "cluster-reset", Kind: Switch, Usage: "Make this stopped server the only member of its cluster, and exit"},
			Setting{Name: "cluster-reset-restore-path", Usage: "With --cluster-reset, restore the snapshot `FILE` instead of keeping this server's data"},
		),
		group("Host",
			Setting{Name: "config", Short: "c", K3sEnv: "SKERRY_CONFIG_FILE", Default: DefaultFile, Usage: "Read settings from `FILE`, and from the files in FILE.d"},
			Setting{Name: "data-dir", Short: "d", Usage: "Keep this host's state in `DIR`", DefaultText: "/var/lib/skerry for root, ~/.local/share/skerry for others"},
			Setting{Name: "debug", Kind: Switch, Usage: "Log every step, and all that etcd and Kubernetes log"},
			Setting{Name: "log-format", Default: "text", Usage: "Log in this `FORMAT`: text or json"},
			Setting{Name: "node-name", Usage: "This host's `NAME` in the cluster", DefaultText: "the host name"},
			Setting{Name: "node-ip", Short: "i", Usage: "The `IP` address at which the cluster's other hosts reach this one", DefaultText: "that of the default route's interface"},
			Setting{Name: "node-external-ip", Kind: List, Usage: "An outside `IP` address of this host, for the API's certificate"},
			Setting{Name: "disable-agent", Kind: Switch, Usage: "Run no node on this server"},
		),
		group(nodeGroup,
			Setting{Name: "node-label", Kind: List, Usage: "A label for the Node, as `KEY=VALUE`"},
			Setting{Name: "node-taint", Kind: List, Usage: "A taint with which the Node first registers, as `KEY=VALUE:EFFECT`"},
			Setting{Name: "container-runtime-endpoint", Usage: "Use the CRI runtime at this `SOCKET`, and run no containerd"},
			Setting{Name: "default-runtime", Default: "runc", Usage: "The `RUNTIME` of pods that name no RuntimeClass"},
			Setting{Name: "private-registry", Default: DefaultRegistries, Usage: "Read mirrors, credentials and TLS settings for registries from `FILE`"},
			Setting{Name: "pause-image", Usage: "The `IMAGE` that holds each pod's namespaces", DefaultText: "the built-in one"},
			Setting{Name: "snapshotter", Usage: "containerd's `SNAPSHOTTER`, such as overlayfs or native", DefaultText: "overlayfs where it works"},
			Setting{Name: "flannel-iface", Usage: "Carry pod traffic over this `INTERFACE`", DefaultText: "the one with the node's address"},
			Setting{Name: "resolv-conf", Usage: "Resolve pods' outside names with the servers in `FILE`", DefaultText: "the host's"},
			Setting{Name: "lb-server-port", Default: "6444", Usage: "The loopback `PORT` of the node's balancer over all servers"},
		),
		group("API",
			Setting{Name: "bind-address", Usage: "Serve the API on this `IP` address alone", DefaultText: "all addresses"},
			Setting{Name: "advertise-address", Usage: "The `IP` address at which the cluster reaches this server's API", DefaultText: "the bind address, or the node's"},
			Setting{Name: "https-listen-port", Default: "6443", Usage: "The `PORT` of the API and of skerry's routes"},
			Setting{Name: "tls-san", Kind: List, Usage: "Another `HOST` name or address for the API's certificate; joiners inherit the founder's"},
			Setting{Name: "write-kubeconfig", K3sEnv: "SKERRY_KUBECONFIG_OUTPUT", Usage: "Write the admin's kubeconfig to `FILE`", DefaultText: "/etc/skerry/skerry.yaml for root, skerry.yaml in the data directory for others"},
			Setting{Name: "write-kubeconfig-mode", K3sEnv: "SKERRY_KUBECONFIG_MODE", Default: "0600", Usage: "The kubeconfig's octal `MODE`"},
			Setting{Name: "write-kubeconfig-group", Usage: "The kubeconfig's `GROUP`, by name or number"},
		),
		group("Cluster-wide: set by the founder, inherited by joiners",
			Setting{Name: "agent-token", Secret: true, Usage: "The `TOKEN` for agents, which cannot fetch the cluster's secrets", DefaultText: "a random one"},
			Setting{Name: "agent-token-file", Usage: "Read the agent token from `FILE`"},
			Setting{Name: "cluster-cidr", Default: "10.42.0.0/16", Usage: "The IPv4 `RANGE` of pods"},
			Setting{Name: "service-cidr", Default: "10.43.0.0/16", Usage: "The IPv4 `RANGE` of Services"},
			Setting{Name: "cluster-dns", Usage: "The `IP` address reserved for the cluster's DNS Service", DefaultText: "the tenth of the Service range"},
			Setting{Name: "cluster-domain", Default: "cluster.local", Usage: "The cluster's DNS `DOMAIN`"},
			Setting{Name: "flannel-backend", Default: "vxlan", Usage: "The pod network's `BACKEND`: vxlan, host-gw, or none for a CNI of your own"},
			Setting{Name: "secrets-encryption", Kind: Switch, Default: "true", Usage: "Encrypt Secrets in etcd"},
			Setting{Name: "service-node-port-range", Default: "30000-32767", Usage: "The `RANGE` of NodePorts"},
		),
		group("Add-ons: given to one server, they hold for the cluster",
			Setting{Name: "disable", Kind: List, Usage: "Turn off coredns, or remove the objects of the manifest with this `NAME`"},
			Setting{Name: "disable-kube-proxy", Kind: Switch, Usage: "Run no kube-proxy, for a CNI that replaces it"},
		),
		group("etcd",
			Setting{Name: "etcd-client-port", Default: "2379", Usage: "etcd's client `PORT`, on loopback"},
			Setting{Name: "etcd-peer-port", Default: "2380", Usage: "etcd's peer `PORT`, on the node's address"},
			Setting{Name: "datastore-endpoint", Kind: List, Usage: "Use the external etcd at `URL` and run no member"},
			Setting{Name: "datastore-cafile", Usage: "Verify the external etcd with the authority in `FILE`"},
			Setting{Name: "datastore-certfile", Usage: "Present the certificate in `FILE` to the external etcd"},
			Setting{Name: "datastore-keyfile", Usage: "The key `FILE` of that certificate"},
		),
		group("Snapshots",
			Setting{Name: "etcd-snapshot-dir", Usage: "Keep snapshots in `DIR`", DefaultText: "server/db/snapshots in the data directory"},
			Setting{Name: "etcd-snapshot-name", Default: "on-demand", Usage: "Start a snapshot's file name with `NAME`"},
			Setting{Name: "etcd-snapshot-compress", Kind: Switch, Usage: "Save snapshots as zip files"},
		),
		group("Pass-through",
			Setting{Name: "etcd-arg", Kind: Repeated, Usage: "A flag for etcd, as `KEY=VALUE`"},
			Setting{Name: "kube-apiserver-arg", Kind: Repeated, Usage: "A flag for kube-apiserver, as `KEY=VALUE`"},
			Setting{Name: "kube-controller-manager-arg", Kind: Repeated, Usage: "A flag for kube-controller-manager, as `KEY=VALUE`"},
			Setting{Name: "kube-scheduler-arg", Kind: Repeated, Usage: "A flag for kube-scheduler, as `KEY=VALUE`"},
			Setting{Name: "kubelet-arg", Kind: Repeated, Usage: "A flag for the kubelet, as `KEY=VALUE`"},
			Setting{Name: "kube-proxy-arg", Kind: Repeated, Usage: "A flag for kube-proxy, as `KEY=VALUE`"},
		),
	)
}

func group(name string, settings ...Setting) []Setting {
	for i := range settings {
		settings[i].Group = name
	}
	return settings
}

// Lookup finds a setting by name.
func Lookup(name string) (Setting, bool) {
	for _, s := range Settings() {
		if s.Name == name {
			return s, true
		}
	}
	return Setting{}, false
}
