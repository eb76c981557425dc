package config

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/distribution/reference"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	kubeletapis "k8s.io/kubelet/pkg/apis"

	"skerry/pkg/token"
)

// DefaultRegistries is the registries file that is read when none is named. It need not exist.
const DefaultRegistries = "/etc/skerry/registries.yaml"

// Node is this host's name and address, and the options of its node.
type Node struct {
	Name string
	// IP is not valid when none was given.
	IP     netip.Addr
	Labels []Label
	Taints []corev1.Taint

	Runtime      Runtime
	FlannelIface string
	// ResolvConf is empty for the host's own.
	ResolvConf   string
	BalancerPort uint16

	KubeletArgs, ProxyArgs Args
}

// Label is one label of a Node.
type Label struct{ Key, Value string }

// Runtime is the options of the container runtime.
type Runtime struct {
	// External is the socket of the user's own runtime, or empty for the built-in containerd.
	External    string
	Default     string
	Registries  string
	PauseImage  string
	Snapshotter string
}

// Agent is the options of `skerry agent`.
type Agent struct {
	Common
	JoinURLs []string
	Token    token.Token
	Node     Node
	Warnings []string
}

// Agent checks an agent's settings and returns its options.
func (v Values) Agent() (Agent, error) {
	r := &reader{values: v}
	a := Agent{Common: r.common(), JoinURLs: all(r, "server", ParseServerURL), Token: r.token("token", token.Parse), Node: r.node()}
	if r.err != nil {
		return Agent{}, r.err
	}
	warnings, err := v.checkForeign()
	for _, s := range Settings() {
		if v.IsSet(s.Name) && !s.ForAgents() {
			warnings = append(warnings, r.name(s.Name)+" changes nothing: it is a setting of servers")
		}
	}
	a.Warnings = append(warnings, r.runtimeWarnings(a.Node)...)
	return a, err
}

func (r *reader) node() Node {
	return Node{
		Name:   r.nodeName(),
		IP:     one(r, "node-ip", parseHostIPv4),
		Labels: all(r, "node-label", parseLabel),
		Taints: all(r, "node-taint", parseTaint),
		Runtime: Runtime{
			External:    one(r, "container-runtime-endpoint", parseSocket),
			Default:     one(r, "default-runtime", parseDNSName),
			Registries:  one(r, "private-registry", parsePath),
			PauseImage:  one(r, "pause-image", parseImage),
			Snapshotter: one(r, "snapshotter", parseDNSName),
		},
		FlannelIface: r.values.one("flannel-iface").Text,
		ResolvConf:   one(r, "resolv-conf", parsePath),
		BalancerPort: one(r, "lb-server-port", parsePort),
		KubeletArgs:  all(r, "kubelet-arg", parseArg),
		ProxyArgs:    all(r, "kube-proxy-arg", parseArg),
	}
}

func (r *reader) runtimeWarnings(n Node) []string {
	var out []string
	for _, name := range []string{"default-runtime", "private-registry", "pause-image", "snapshotter"} {
		if n.Runtime.External != "" && r.values.IsSet(name) {
			out = append(out, r.name(name)+" changes nothing: set it in the runtime that --container-runtime-endpoint names")
		}
	}
	return out
}

func (r *reader) nodeName() string {
	if r.values.IsSet("node-name") {
		return one(r, "node-name", parseDNSName)
	}
	host, err := os.Hostname()
	if err == nil {
		host, err = parseDNSName(host)
	}
	if err != nil {
		r.failf("the host name cannot name this host in the cluster (%w); give --node-name", err)
	}
	return host
}

func parseLabel(s string) (Label, error) {
	key, value, _ := strings.Cut(s, "=")
	if problems := append(validation.IsQualifiedName(key), validation.IsValidLabelValue(value)...); len(problems) > 0 {
		return Label{}, fmt.Errorf("%q is not a label; write KEY=VALUE, each of up to 63 letters, digits, dots, hyphens and underscores", s)
	}
	if domain, _, found := strings.Cut(key, "/"); found && !kubeletapis.IsKubeletLabel(key) {
		if domain = "." + domain; strings.HasSuffix(domain, ".kubernetes.io") || strings.HasSuffix(domain, ".k8s.io") {
			return Label{}, fmt.Errorf("a node may not give itself the label %s; set it with `skerry kubectl label node`", key)
		}
	}
	return Label{Key: key, Value: value}, nil
}

func parseTaint(s string) (corev1.Taint, error) {
	pair, effect, _ := strings.Cut(s, ":")
	key, value, _ := strings.Cut(pair, "=")
	taint := corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffect(effect)}
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	if len(validation.IsQualifiedName(key))+len(validation.IsValidLabelValue(value)) > 0 || !slices.Contains(effects, taint.Effect) {
		return corev1.Taint{}, fmt.Errorf("%q is not a taint; write KEY=VALUE:EFFECT, with the effect NoSchedule, PreferNoSchedule or NoExecute", s)
	}
	return taint, nil
}

func parseSocket(s string) (string, error) {
	path := strings.TrimPrefix(s, "unix://")
	if !filepath.IsAbs(path) {
		return "", fmt.Errorf("%q is not a socket; give its whole path, such as unix:///run/containerd/containerd.sock", s)
	}
	return filepath.Clean(path), nil
}

func parseImage(s string) (string, error) {
	named, err := reference.ParseDockerRef(s)
	if err != nil {
		return "", fmt.Errorf("%q is not an image's name; give one, such as registry.k8s.io/pause:3.10", s)
	}
	return named.String(), nil
}

// KubeletArgs returns those that can be read, whatever else is wrong with the settings.
func (v Values) KubeletArgs() Args { return all(&reader{values: v}, "kubelet-arg", parseArg) }
