package dns

import (
	"context"
	"maps"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/coredns/caddy"
	"github.com/coredns/coredns/core/dnsserver"
	"github.com/coredns/coredns/plugin"
	_ "github.com/coredns/coredns/plugin/any" // each plugin registers itself
	_ "github.com/coredns/coredns/plugin/cache"
	_ "github.com/coredns/coredns/plugin/errors"
	_ "github.com/coredns/coredns/plugin/forward"
	_ "github.com/coredns/coredns/plugin/hosts"
	_ "github.com/coredns/coredns/plugin/loadbalance"
	_ "github.com/coredns/coredns/plugin/log"
	_ "github.com/coredns/coredns/plugin/rewrite"
	_ "github.com/coredns/coredns/plugin/template"
	"github.com/miekg/dns"
	"github.com/sirupsen/logrus"
	"golang.org/x/time/rate"

	"skerry/pkg/hostnet"
)

// The directives that skerry adds to CoreDNS's.
const (
	// guardDirective is in every server block. It binds the block, and turns strangers away.
	guardDirective = "skerry_guard"
	// namesDirective is the kubernetes plugin, on a cache that outlasts reloads.
	namesDirective = "skerry_names"
)

// directives is the plugins that a Corefile may use, in the order in which they see a query.
func directives() []string {
	return []string{guardDirective, "errors", "log", "any", "loadbalance", "rewrite", "cache", "template", "hosts", namesDirective, "forward"}
}

// server is CoreDNS. There can be one in a process.
type server struct {
	cluster *cluster
	log     *logrus.Entry

	instance *caddy.Instance
	// upstreams and custom are what load was last given.
	upstreams []netip.Addr
	custom    map[string]string
	// own is this host's addresses, from which its own programs ask.
	own      atomic.Pointer[[]netip.Addr]
	refusals rate.Sometimes
}

func newServer(c Config, k *cluster, log *logrus.Entry) *server {
	s := &server{cluster: k, log: log, refusals: rate.Sometimes{Interval: time.Hour}}
	caddy.Quiet, dnsserver.Quiet, dnsserver.Directives = true, true, directives()
	plugin.Register(guardDirective, func(block *caddy.Controller) error {
		cfg := dnsserver.GetConfig(block)
		cfg.ListenHosts = []string{c.IP.String()}
		cfg.AddPlugin(func(next plugin.Handler) plugin.Handler { return guard{s, next} })
		return nil
	})
	plugin.Register(namesDirective, func(block *caddy.Controller) error {
		dnsserver.GetConfig(block).AddPlugin(func(next plugin.Handler) plugin.Handler {
			names := *k.names
			names.Next = next
			return &names
		})
		return nil
	})
	return s
}

// load puts the settings into force, if they have changed. One of the user's keys that CoreDNS does
// not take is named and left out.
func (s *server) load(upstreams []netip.Addr, custom map[string]string) error {
	s.own.Store(new(hostnet.OwnAddresses()))
	if s.instance != nil && slices.Equal(upstreams, s.upstreams) && maps.Equal(custom, s.custom) {
		return nil
	}
	s.upstreams, s.custom = upstreams, custom
	if s.try(custom) == nil {
		return nil
	}
	good := map[string]string{}
	if err := s.try(good); err != nil {
		return err
	}
	for _, key := range slices.Sorted(maps.Keys(custom)) {
		good[key] = custom[key]
		if err := s.try(good); err != nil {
			delete(good, key)
			s.log.Errorf("Leaving out the key %s of the ConfigMap %s: %v", key, CustomMap, err)
		}
	}
	return nil
}

// try leaves the running instance as it is when it fails.
func (s *server) try(custom map[string]string) error {
	text, err := corefile(s.cluster.config.Settings.ClusterDomain, s.upstreams, custom)
	if err != nil {
		return err
	}
	input := caddy.CaddyfileInput{Filepath: "Corefile", Contents: []byte(text), ServerTypeName: "dns"}
	var next *caddy.Instance
	if s.instance == nil {
		next, err = caddy.Start(input)
	} else {
		next, err = s.instance.Restart(input)
	}
	if err == nil {
		s.instance = next
	}
	return err
}

func (s *server) stop() { _ = s.instance.Stop() } // the process is ending

// guard keeps the node from being an open resolver.
type guard struct {
	server *server
	next   plugin.Handler
}

func (guard) Name() string { return guardDirective }

func (g guard) ServeDNS(ctx context.Context, w dns.ResponseWriter, query *dns.Msg) (int, error) {
	remote, _ := netip.ParseAddrPort(w.RemoteAddr().String())
	s, from := g.server, remote.Addr().Unmap()
	if s.cluster.admits(from) || slices.Contains(*s.own.Load(), from) {
		return plugin.NextOrFailure(g.Name(), g.next, ctx, w, query)
	}
	s.refusals.Do(func() {
		s.log.Warnf("Refusing DNS queries from %s, which is neither a node nor in the pod range %s", from, s.cluster.config.Settings.ClusterCIDR)
	})
	return dns.RcodeRefused, nil
}
