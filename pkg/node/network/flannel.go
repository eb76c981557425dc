// Package network is the built-in pod network: flannel as a library between the nodes, and a bridge
// on each.
package network

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"sync"
	"time"

	"github.com/flannel-io/flannel/pkg/backend"
	_ "github.com/flannel-io/flannel/pkg/backend/hostgw" // each backend registers itself
	_ "github.com/flannel-io/flannel/pkg/backend/vxlan"
	"github.com/flannel-io/flannel/pkg/ip"
	"github.com/flannel-io/flannel/pkg/lease"
	"github.com/flannel-io/flannel/pkg/subnet"
	"github.com/flannel-io/flannel/pkg/subnet/kube"
	"github.com/flannel-io/flannel/pkg/trafficmngr/iptables"
	"github.com/flannel-io/flannel/pkg/trafficmngr/nftables"
	"github.com/sirupsen/logrus"

	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/hostnet"
	"skerry/pkg/node/host"
	"skerry/pkg/supervisor"
)

const (
	// VXLANPort is Linux's, and flannel's.
	VXLANPort = 8472
	// VXLANDevice holds that port for as long as it exists.
	VXLANDevice = "flannel.1"
	// Bridge joins a node's pods.
	Bridge = "cni0"
	// rulesEvery is how soon the packet rules come back after a firewall's reload has flushed them.
	rulesEvery = time.Minute
)

// Config is the network's part of the settings.
type Config struct {
	Dir        datadir.Dir
	NodeName   string
	IP         netip.Addr
	Iface      string
	Settings   config.ClusterWide
	Host       host.Facts
	Kubeconfig string
	// Socket is the container runtime's, and External says that the runtime is the user's.
	Socket   string
	External bool
}

// Run runs flannel until ctx ends, once in a process. awaitRange returns this node's part of the pod range.
func Run(ctx context.Context, c Config, awaitRange func(context.Context) (netip.Prefix, error), log *logrus.Entry) error {
	manager, err := c.newManager(ctx)
	if err != nil {
		return err
	}
	pods, err := awaitRange(ctx)
	if err != nil {
		return err
	}
	var work sync.WaitGroup
	overlay, err := c.register(ctx, manager, &work)
	if err != nil {
		return err
	}
	work.Go(func() { overlay.Run(ctx) })
	ensureRules, err := c.setUpRules(ctx, overlay.Lease())
	if err != nil {
		return fmt.Errorf("writing the packet rules: %w", err)
	}
	if err := c.writeCNI(pods, overlay.MTU()); err != nil {
		return err
	}
	if err := c.stopStranded(ctx, pods, log); err != nil {
		log.Warnf("Could not look for pods with an address of this node's earlier range: %v", err)
	}
	for supervisor.Sleep(ctx, rulesEvery) == nil {
		if err := ensureRules(); err != nil {
			log.Warnf("Could not renew the packet rules: %v", err)
		}
	}
	return context.Cause(ctx)
}

func (c Config) newManager(ctx context.Context) (subnet.Manager, error) {
	type backendConfig struct{ Type string }
	text, err := json.Marshal(struct {
		Network netip.Prefix
		Backend backendConfig
	}{c.Settings.ClusterCIDR, backendConfig{c.Settings.FlannelBackend}})
	path := datadir.RunDir + "/flannel.json"
	// Flannel takes the node's name from nowhere else.
	if err := errors.Join(err, datadir.WriteFile(path, text, 0o600), os.Setenv("NODE_NAME", c.NodeName)); err != nil {
		return nil, err
	}
	return kube.NewSubnetManager(ctx, "", c.Kubeconfig, "flannel.alpha.coreos.com", path, false)
}

func (c Config) register(ctx context.Context, manager subnet.Manager, work *sync.WaitGroup) (backend.Network, error) {
	iface, addr := hostnet.InterfaceOf(c.IP), c.IP
	if named, err := net.InterfaceByName(c.Iface); err == nil && (iface == nil || iface.Name != c.Iface) {
		iface, addr = named, hostnet.AddressOf(*named)
	}
	if iface == nil || !addr.IsValid() {
		return nil, fmt.Errorf("this host no longer has the address %s; start skerry again to use its new one", c.IP)
	}
	outside := &backend.ExternalInterface{Iface: iface, IfaceName: iface.Name, IfaceAddr: addr.AsSlice(), ExtAddr: addr.AsSlice()}
	chosen, err := backend.NewManager(ctx, manager, outside).GetBackend(c.Settings.FlannelBackend)
	if err != nil {
		return nil, err
	}
	cfg, err := manager.GetNetworkConfig(ctx)
	if err != nil {
		return nil, err
	}
	// Flannel watches the Node by itself, and may see its range a moment later.
	for tries := 1; ; tries++ {
		overlay, err := chosen.RegisterNetwork(ctx, work, cfg)
		if err == nil || tries == 20 || supervisor.Sleep(ctx, 100*time.Millisecond) != nil {
			return overlay, err
		}
	}
}

// setUpRules lets pods' packets be forwarded, and masquerades those that leave the cluster.
// The function that it returns writes the rules that flannel does not look after by itself.
func (c Config) setUpRules(ctx context.Context, own *lease.Lease) (func() error, error) {
	all := ip.FromIPNet(&net.IPNet{IP: c.Settings.ClusterCIDR.Addr().AsSlice(), Mask: net.CIDRMask(c.Settings.ClusterCIDR.Bits(), 32)})
	var none ip.IP6Net
	seconds := int(rulesEvery.Seconds())
	var old iptables.IPTablesManager
	if c.Host.HasIPTables {
		// Docker and ufw drop what is forwarded, and only a rule in their own table overrides that.
		if err := old.Init(ctx); err != nil {
			return nil, err
		}
		old.SetupAndEnsureForwardRules(ctx, all, none, seconds)
	}
	if c.Host.Firewall == host.IPTables {
		return func() error { return nil }, old.SetupAndEnsureMasqRules(ctx, all, own.Subnet, all, none, none, none, own, seconds, false)
	}
	ensure := func() error {
		var rules nftables.NFTablesManager
		if err := rules.Init(ctx); err != nil {
			return err
		}
		return rules.SetupAndEnsureMasqRules(ctx, all, own.Subnet, all, none, none, none, own, seconds, false)
	}
	return ensure, ensure()
}
