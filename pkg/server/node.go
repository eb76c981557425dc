package server

import (
	"context"
	"errors"
	"net/http"
	"os"
	"time"

	"k8s.io/client-go/kubernetes"

	"skerry/pkg/agent"
	"skerry/pkg/bootstrap"
	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/hostnet"
	"skerry/pkg/join"
	"skerry/pkg/logging"
	"skerry/pkg/node/dns"
	"skerry/pkg/node/host"
	"skerry/pkg/node/member"
	"skerry/pkg/pki"
	"skerry/pkg/registrar"
	"skerry/pkg/supervisor"
)

// NodeOf returns the node of a server, which has done nothing yet.
func NodeOf(cfg config.Server, logs *logging.Stream) (*agent.Node, error) {
	addrs, err := hostnet.Resolve(cfg)
	if err != nil {
		return nil, err
	}
	n := agent.New(cfg.DataDir, cfg.Node, addrs.Node, logs)
	disabled := cfg.Disabled
	if view, _ := member.Remembered(cfg.DataDir); view != nil {
		disabled = disabled.With(view.Disabled)
	}
	n.SetCluster(knownSettings(cfg), disabled)
	return n, nil
}

// knownSettings are the cluster's if this server has them, and else those that it would found one with.
func knownSettings(cfg config.Server) config.ClusterWide {
	if secrets, _ := datadir.ReadRecord[bootstrap.Secrets](cfg.DataDir.Secrets()); secrets != nil {
		return secrets.Bundle.Settings
	}
	return cfg.Wishes.ClusterWide
}

// checkRanges is for before this server first enters a cluster, whose ranges never change.
func (s *server) checkRanges(settings config.ClusterWide) error {
	if s.cfg.DisableAgent || os.Geteuid() != 0 {
		return nil
	}
	return host.CheckRanges(s.cfg.DataDir, settings)
}

// runNode starts before the datastore, so that static pods run without quorum.
func (s *server) runNode(ctx context.Context) {
	if s.cfg.DisableAgent {
		s.logFailure(dns.Dismiss(s.cfg.DataDir))
		return
	}
	node, errNode := NodeOf(s.cfg, s.logs)
	own, errOwn := join.LoadPeerClient(s.files)
	if err := errors.Join(errNode, errOwn); err != nil {
		s.log.Warnf("This server runs no node: %v", err)
		return
	}
	node.RunOnServer(ctx, own.At(httpsURL(s.addrs.Local)))
}

func (s *server) newBackend(context.Context, func(error)) error {
	kube, errKube := kubernetes.NewForConfig(s.api.Loopback())
	cert, errCert := s.files.Load(pki.Serving)
	s.backend = &registrar.Backend{Bundle: s.cluster.Secrets().Bundle, APICertificate: cert.Leaf, Etcd: s.cluster.Client(), Kube: kube, Servers: s.cluster.Servers}
	return errors.Join(errKube, errCert)
}

// openToNodes first tells the cluster what this server turns off, so that no node starts it.
func (s *server) openToNodes(ctx context.Context) {
	defer s.registrar.Open(s.backend)
	for failures := 1; ; failures++ {
		attempt, cancel := context.WithTimeout(ctx, 10*time.Second)
		err := errors.Join(s.backend.Announce(attempt, s.cluster.Name(), s.cfg.Disabled), s.backend.AnnounceNames(attempt, s.cluster.Name()))
		cancel()
		if err == nil || supervisor.Sleep(ctx, supervisor.Backoff(failures)) != nil {
			return
		}
		s.log.Warnf("Could not record this server's --disable and --tls-san settings, and tries again: %v", err)
		s.registrar.Open(s.backend)
	}
}

// vetNode is the port's check of a node's certificate.
func (s *server) vetNode(r *http.Request) (refused bool, err error) {
	err = s.registrar.CheckCertificate(r.Context(), r.TLS.PeerCertificates)
	return errors.Is(err, registrar.ErrReplaced), err
}

// disabled counts this server's own settings before they have been recorded.
func (s *server) disabled(ctx context.Context) (config.Disabled, error) {
	disabled, err := s.backend.Disabled(ctx)
	return disabled.With(s.cfg.Disabled), err
}
