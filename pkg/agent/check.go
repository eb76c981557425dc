package agent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/node/cri"
	"skerry/pkg/node/dns"
	"skerry/pkg/node/host"
	"skerry/pkg/node/network"
	"skerry/pkg/node/nodestate"
	"skerry/pkg/node/registries"
	"skerry/pkg/node/resolvconf"
	"skerry/pkg/supervisor"
)

// CheckFlags refuses pass-through flags that the node could not start with.
func (n *Node) CheckFlags() error {
	if err := n.kubeletConfig().CheckArgs(); err != nil {
		return err
	}
	return n.proxyConfig().Check()
}

// CheckSettings is CheckFlags, and the files without which the node does not start.
func (n *Node) CheckSettings() error {
	err := cmp.Or(n.CheckFlags(), n.kubeletConfig().CheckDropIns(), resolvconf.Check(n.cfg.ResolvConf))
	if err != nil || n.hasExternalRuntime() {
		return err
	}
	return n.containerdConfig().Check()
}

// IP is the node's address.
func (n *Node) IP() netip.Addr { return n.ip }

// CheckAll is CheckSettings, and the registries file, without which the node would start.
func (n *Node) CheckAll() error { return cmp.Or(n.CheckSettings(), n.checkRegistries()) }

func (n *Node) checkRegistries() error {
	if n.hasExternalRuntime() {
		return nil
	}
	_, err := registries.Load(n.cfg.Runtime.Registries)
	return err
}

func (n *Node) plan(running bool) host.Plan {
	p := host.Plan{Dir: n.dir, Node: n.cfg, IP: n.ip, Settings: n.settings, First: !datadir.Exists(n.dir.LocalNode())}
	if !running {
		p.Ports = n.ports()
	}
	return p
}

func (n *Node) ports() []host.Port {
	args := n.cfg.KubeletArgs
	ports := []host.Port{
		{Network: "tcp", Address: ":" + args.Last("port", "10250"), User: "the kubelet", Flag: "--kubelet-arg port=N"},
		{Network: "tcp", Address: "127.0.0.1:" + args.Last("healthz-port", "10248"), User: "the kubelet's health", Flag: "--kubelet-arg healthz-port=N"},
		{Network: "tcp", Address: n.balancerAddress(), User: "the balancer", Flag: "--lb-server-port"},
	}
	if n.settings == nil {
		return ports
	}
	if !n.disabled.Has(config.KubeProxy) {
		for _, p := range [][2]string{{"healthz-bind-address", ":10256"}, {"metrics-bind-address", "127.0.0.1:10249"}} {
			if !n.cfg.ProxyArgs.Has(p[0]) {
				ports = append(ports, host.Port{Network: "tcp", Address: p[1], User: "kube-proxy", Flag: "--kube-proxy-arg " + p[0] + "=IP:PORT"})
			}
		}
	}
	if !n.disabled.Has(config.CoreDNS) {
		for _, protocol := range []string{"udp", "tcp"} {
			ports = append(ports, host.Port{Network: protocol, Address: netip.AddrPortFrom(n.ip, dns.Port).String(), User: "the cluster's DNS", Shared: true})
		}
	}
	if _, none := net.InterfaceByName(network.VXLANDevice); none != nil && n.settings.FlannelBackend == "vxlan" {
		ports = append(ports, host.Port{Network: "udp", Address: fmt.Sprint(":", network.VXLANPort), User: "flannel"})
	}
	return ports
}

// checkHost returns the first failure, and logs the warnings that are new.
func (n *Node) checkHost(ctx context.Context) error {
	findings := host.Check(ctx, n.plan(false))
	// The children of a skerry that was just killed take a moment to let go of their ports.
	for tries := 0; tries < 10 && datadir.Exists(n.dir.LocalNode()) && findings.Fails("ports") && supervisor.Sleep(ctx, 300*time.Millisecond) == nil; tries++ {
		findings = host.Check(ctx, n.plan(false))
	}
	for _, w := range findings.With(host.Warning) {
		if !slices.Contains(n.warned, w) {
			n.warned = append(n.warned, w)
			n.log.Warnf("Host check: %s", w)
		}
	}
	return findings.Err()
}

// Examine is the node's part of `skerry doctor`. running says that a skerry has the data directory.
func (n *Node) Examine(ctx context.Context, running bool) host.Findings {
	if local, _ := n.dir.ReadLocalNode(); local != nil && running {
		// It may have been given these as flags.
		n.cfg.Name, n.ip = local.Name, local.IP
		if local.Runtime != datadir.ContainerdSocket {
			n.cfg.Runtime.External = local.Runtime
		}
	}
	findings := host.Check(ctx, n.plan(running && datadir.Exists(n.dir.LocalNode())))
	if findings.Fails("root") {
		return findings
	}
	findings = append(findings,
		host.FindingOf("node settings", n.CheckSettings(), "the flags and drop-in files can be read"),
		host.FindingOf("registries", n.checkRegistries(), "nothing is wrong with "+n.cfg.Runtime.Registries))
	if running || n.hasExternalRuntime() {
		name, err := cri.Ask(ctx, n.socket())
		if err != nil {
			err = fmt.Errorf("the container runtime does not answer at %s (%w); see its log, or skerry's", n.socket(), err)
		}
		findings = append(findings, host.FindingOf("runtime", err, name+" answers"))
	}
	if running {
		findings = append(findings, host.FindingOf("node", n.examineNode(ctx, time.Time{}, true), "the cluster sees "+n.cfg.Name+" as Ready"))
	}
	return findings
}

// CheckMembership refuses an agent that has no way into its cluster.
func (n *Node) CheckMembership() error { return n.member.Open() }

// CheckHost is the first failure of the host checks. running is as for Examine.
func (n *Node) CheckHost(ctx context.Context, running bool) error {
	return host.Check(ctx, n.plan(running)).Err()
}

// CheckReady says why the running node has not shown itself ready since the given time. One that waits
// for the user's own pod network only has to be there.
func (n *Node) CheckReady(ctx context.Context, since time.Time) error {
	return n.examineNode(ctx, since, n.clusterWide().HasFlannel())
}

func (n *Node) examineNode(ctx context.Context, since time.Time, wantReady bool) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	own, err := newOwnNode(n.kubeletConfig())
	if err != nil {
		return errors.New("this host has not enrolled as a node; skerry's log says why")
	}
	node, err := own.client.CoreV1().Nodes().Get(ctx, n.cfg.Name, metav1.GetOptions{})
	if err != nil {
		return fmt.Errorf("cannot get the Node %s (%w); check that a server is up and reachable, and see skerry's log", n.cfg.Name, err)
	}
	if ready := nodestate.Ready(node); wantReady && ready.Status != corev1.ConditionTrue {
		return fmt.Errorf("the Node is not Ready (%s); see `skerry kubectl describe node %s` on a server", ready.Message, n.cfg.Name)
	}
	// A Node stays Ready for a while after its kubelet has gone. The Lease has this host's own time.
	lease, err := own.client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(ctx, n.cfg.Name, metav1.GetOptions{})
	if !since.IsZero() && (err != nil || lease.Spec.RenewTime == nil || lease.Spec.RenewTime.Time.Before(since)) {
		return errors.New("the kubelet has not reported to the cluster yet; see skerry's log")
	}
	return nil
}
