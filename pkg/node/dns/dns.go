// Package dns is a node's DNS process: CoreDNS as a library, behind the kube-dns Service.
//
// The process outlives skerry, as the pods do, so that their lookups go on through a restart or a
// kill. It ends when a newer one has taken over its port, or when it is left with no pod to serve.
package dns

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/netip"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sirupsen/logrus"

	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/logging"
	"skerry/pkg/node/resolvconf"
)

const (
	// Command is the hidden one as which the binary runs the process.
	Command = "node-dns"
	// Port is not 53, which the host's own resolver may have.
	Port = 10053
	// Annotation marks a Node whose DNS process has begun to serve.
	Annotation = "skerry.io/dns"
)

// Config is all that the process is told.
type Config struct {
	Dir        datadir.Dir
	NodeName   string
	IP         netip.Addr
	Settings   config.ClusterWide
	Kubeconfig string
	ResolvConf resolvconf.Source
	// PodsDir has an entry for each pod of this node.
	PodsDir string
}

// Dismiss ends the process that an earlier skerry left, if there is one.
func Dismiss(dir datadir.Dir) error { return datadir.Remove(dir.DNSOwner()) }

// Run is the process. parent ends when skerry does.
func Run(parent context.Context, c Config, logs *logging.Stream, ready func()) error {
	// The log goes to skerry, and losing it must not end the process.
	signal.Ignore(syscall.SIGPIPE)
	ctx, cancel := context.WithCancel(context.WithoutCancel(parent))
	defer cancel()
	log := logs.Own("dns")

	cluster, err := watchCluster(ctx, c, log)
	if err != nil {
		return err
	}
	// Until it knows the cluster's names, the earlier process is the better one to answer.
	if !cluster.awaitSync(parent) {
		return nil
	}
	s := newServer(c, cluster, log)
	if err := s.load(c.ResolvConf.Upstreams(), cluster.custom()); err != nil {
		return fmt.Errorf("starting DNS on %s: %w", netip.AddrPortFrom(c.IP, Port), err)
	}
	defer s.stop()
	self := rand.Text()
	if err := datadir.WriteFile(c.Dir.DNSOwner(), []byte(self), 0o600); err != nil {
		// On a full disk, the earlier process is better than none.
		return err
	}
	ready()
	c.tend(ctx, parent, s, self, log)
	return nil
}

func (c Config) tend(ctx, parent context.Context, s *server, self string, log *logrus.Entry) {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for {
		if owner, err := os.ReadFile(c.Dir.DNSOwner()); os.IsNotExist(err) || err == nil && string(owner) != self {
			return
		}
		if parent.Err() == nil {
			s.cluster.announce(ctx)
		} else if pods, _ := os.ReadDir(c.PodsDir); len(pods) == 0 {
			return
		}
		if err := s.load(c.ResolvConf.Upstreams(), s.cluster.custom()); err != nil {
			log.Errorf("Could not take the new DNS settings, and the old ones stay: %v", err)
		}
		<-tick.C
	}
}
