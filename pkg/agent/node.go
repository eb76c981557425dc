package agent

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"path/filepath"
	"sync"
	"time"

	"github.com/sirupsen/logrus"

	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/hostnet"
	"skerry/pkg/join"
	"skerry/pkg/kube/kubelet"
	"skerry/pkg/kube/proxy"
	"skerry/pkg/logging"
	"skerry/pkg/node/balancer"
	"skerry/pkg/node/dns"
	"skerry/pkg/node/host"
	"skerry/pkg/node/member"
	"skerry/pkg/node/network"
	"skerry/pkg/node/resolvconf"
	"skerry/pkg/pki"
	"skerry/pkg/supervisor"
)

const (
	// patience is how long a node that has certificates waits for a server before it starts without.
	patience = 15 * time.Second
	// refreshEvery is how soon a node learns of a new server, or of a part that was turned off.
	refreshEvery = 10 * time.Second
)

// Node is this host's node.
type Node struct {
	dir   datadir.Dir
	cfg   config.Node
	ip    netip.Addr
	files pki.NodeFiles
	logs  *logging.Stream
	log   *logrus.Entry
	// started is called when the node first has its children.
	started func()

	// settings is nil for as long as the cluster is not known.
	settings *config.ClusterWide
	disabled config.Disabled
	facts    host.Facts
	warned   []host.Finding
	// saidNoResolver keeps that warning from repeating.
	saidNoResolver bool

	// enrolling guards member while the children run.
	enrolling sync.Mutex
	member    member.Member
}

// SetCluster tells the node what its cluster is like, before it has asked.
func (n *Node) SetCluster(settings config.ClusterWide, disabled config.Disabled) {
	n.settings, n.disabled = &settings, disabled
}

func (n *Node) balancerAddress() string {
	return netip.AddrPortFrom(hostnet.Loopback(), n.cfg.BalancerPort).String()
}

// run returns only with an error, that of ctx or the one that ended the node.
func (n *Node) run(ctx context.Context) (err error) {
	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	// An agent that the cluster refuses leaves its host as it was.
	if n.settings == nil {
		if err := n.member.Enrol(ctx, patience); err != nil {
			return err
		}
	}
	if err := n.CheckSettings(); err != nil {
		return err
	}
	if n.facts, err = host.Prepare(ctx); err != nil {
		return err
	}
	if err := datadir.WriteRecord(n.dir.LocalNode(), datadir.LocalNode{Name: n.cfg.Name, IP: n.ip, Runtime: n.socket(), Versions: Versions()}); err != nil {
		return err
	}
	if err := n.startRuntime(ctx, &background); err != nil {
		return err
	}
	if err := n.member.Enrol(ctx, patience); err != nil {
		return err
	}
	lb, err := n.startBalancer(ctx, &background)
	if err != nil {
		return err
	}
	for started := sync.OnceFunc(n.started); err == nil; {
		n.SetCluster(n.member.View().Settings, n.member.View().Disabled)
		err = n.runChildren(ctx, lb, started)
	}
	return err
}

func (n *Node) startBalancer(ctx context.Context, background *sync.WaitGroup) (*balancer.Balancer, error) {
	id, err := n.member.Identity()
	if err != nil {
		return nil, err
	}
	if err := n.files.WriteKubeconfig("https://" + n.balancerAddress()); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", n.balancerAddress())
	if err != nil {
		return nil, fmt.Errorf("opening the balancer's port: %w; choose another --lb-server-port", err)
	}
	ready, closeIdle := join.NewNodeClient(id).Probe()
	lb := &balancer.Balancer{Ready: ready, Log: n.log}
	if n.member.Own != nil {
		lb.Home = n.member.Own.URL()
	}
	lb.SetServers(n.member.Servers())
	background.Go(func() {
		defer closeIdle()
		lb.Serve(ctx, listener)
	})
	return lb, nil
}

// runChildren returns nil when the cluster has turned one of their parts on or off.
func (n *Node) runChildren(parent context.Context, lb *balancer.Balancer, started func()) error {
	var children sync.WaitGroup
	defer children.Wait()
	ctx, end := context.WithCancelCause(parent)
	defer end(nil)

	if err := errors.Join(n.kubeletConfig().Write(), n.writeResolvConf()); err != nil {
		return err
	}
	child := supervisor.Self(NodeCommand, n.childConfig(), n.logs)
	child.OnReady = func() { n.log.Infof("The node %s is ready for pods", n.cfg.Name) }
	// Its Node may have been deleted, and the name taken by another machine.
	child.BeforeRestart = func(ctx context.Context) error {
		n.enrolling.Lock()
		defer n.enrolling.Unlock()
		return n.member.Enrol(ctx, patience)
	}
	children.Go(func() { end(child.Run(ctx)) })
	if !n.disabled.Has(config.CoreDNS) {
		resolver := supervisor.Self(dns.Command, n.dnsConfig(), n.logs)
		resolver.Outlives = true
		children.Go(func() { end(resolver.Run(ctx)) })
	} else if err := dns.Dismiss(n.dir); err != nil {
		return err
	}
	started()

	for supervisor.Sleep(ctx, refreshEvery) == nil {
		disabled, err := n.refresh(ctx, lb)
		if err != nil {
			return err
		}
		for _, part := range []string{config.CoreDNS, config.KubeProxy} {
			if disabled.Has(part) != n.disabled.Has(part) {
				n.log.Infof("The cluster has turned %s on or off, so the node's processes start again; the pods keep running", part)
				return nil
			}
		}
	}
	return context.Cause(ctx)
}

// refresh fails only when the cluster refuses the node.
func (n *Node) refresh(ctx context.Context, lb *balancer.Balancer) (config.Disabled, error) {
	n.enrolling.Lock()
	defer n.enrolling.Unlock()
	err := n.member.Refresh(ctx, lb.Servers())
	if join.IsRefusal(err) {
		return nil, err
	}
	if err = errors.Join(err, n.writeResolvConf()); err != nil {
		n.log.Debugf("Could not bring the node up to date: %v", err)
	}
	lb.SetServers(n.member.Servers())
	return n.member.View().Disabled, nil
}

func (n *Node) resolvConf() resolvconf.Source {
	return resolvconf.Source{Path: n.cfg.ResolvConf, ClusterDNS: n.settings.ClusterDNS}
}

func (n *Node) writeResolvConf() error {
	text, usable := n.resolvConf().ForPods(!n.disabled.Has(config.CoreDNS))
	if !usable && !n.saidNoResolver {
		n.saidNoResolver = true
		n.log.Warn("This host names no DNS server that a pod can reach, so a DNS pod will resolve no outside names; give --resolv-conf")
	}
	return datadir.WriteFile(kubelet.ResolvConf, []byte(text), 0o644)
}

func (n *Node) clusterWide() config.ClusterWide {
	if n.settings == nil {
		return config.ClusterWide{}
	}
	return *n.settings
}

func (n *Node) kubeletConfig() kubelet.Config {
	return kubelet.Config{Files: n.files, Node: n.cfg, IP: n.ip, Settings: n.clusterWide(), Host: n.facts, Socket: n.socket()}
}

func (n *Node) proxyConfig() proxy.Config {
	return proxy.Config{NodeName: n.cfg.Name, Kubeconfig: n.files.Kubeconfig(), Pods: n.clusterWide().ClusterCIDR, Host: n.facts, Args: n.cfg.ProxyArgs}
}

func (n *Node) childConfig() ChildConfig {
	c := ChildConfig{Kubelet: n.kubeletConfig()}
	if !n.disabled.Has(config.KubeProxy) {
		c.Proxy = new(n.proxyConfig())
	}
	if n.settings.HasFlannel() {
		c.Network = &network.Config{
			Dir: n.dir, NodeName: n.cfg.Name, IP: n.ip, Iface: n.cfg.FlannelIface, Settings: *n.settings, Host: n.facts,
			Kubeconfig: n.files.Kubeconfig(), Socket: n.socket(), External: n.hasExternalRuntime(),
		}
	}
	return c
}

func (n *Node) dnsConfig() dns.Config {
	return dns.Config{
		Dir: n.dir, NodeName: n.cfg.Name, IP: n.ip, Settings: *n.settings, Kubeconfig: n.files.Kubeconfig(), ResolvConf: n.resolvConf(),
		PodsDir: filepath.Join(kubelet.Root(n.cfg.KubeletArgs), "pods"),
	}
}
