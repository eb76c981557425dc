// Package cluster makes this host one of a cluster's servers, by carrying out the start decision,
// and then answers for it: to joiners, to `status`, and to `member remove`.
package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"
	clientv3 "go.etcd.io/etcd/client/v3"

	"skerry/pkg/bootstrap"
	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/datastore"
	"skerry/pkg/etcd"
	"skerry/pkg/join"
	"skerry/pkg/logging"
	"skerry/pkg/pki"
	"skerry/pkg/snapshot"
	"skerry/pkg/token"
)

// Options is this host's part of the settings.
type Options struct {
	Dir        datadir.Dir
	Token      token.Token
	AgentToken token.Token
	JoinURLs   []string
	Wishes     config.Wishes
	// Member has this server's name and address, which count on an external datastore too.
	Member    etcd.Config
	Datastore config.Datastore
	// URL is where the other servers reach this one's API.
	URL string
	// Hosts are more names for the API's certificate.
	Hosts []string
	// Kubernetes is the rest of this server.
	Kubernetes Kubernetes
	// CheckSettings, if set, may refuse a cluster before this server first founds or enters it.
	CheckSettings func(config.ClusterWide) error
	// CheckName, if set, may refuse the name of a server that asks to join.
	CheckName func(ctx context.Context, name string) error
	Log       *logrus.Entry
}

// Kubernetes is what the routes need to know about the components above the datastore.
type Kubernetes interface {
	APIReady() bool
	ControllersReady() bool
	Authenticates(*http.Request) bool
}

// Server is this host as a server of a cluster. Call Prepare, Start and Stop, in that order.
type Server struct {
	opts    Options
	files   pki.Files
	log     *logrus.Entry
	waiting logging.Waiting

	// Prepare sets these, before any route is served.
	action  bootstrap.Action
	state   bootstrap.State
	secrets bootstrap.Secrets
	peers   join.Client
	// peerTLS reaches other members' peer ports.
	peerTLS            *tls.Config
	certificatesExpire time.Time
	store              *datastore.Datastore

	// Start sets these while routes are served.
	id         atomic.Uint64
	generation atomic.Int64
	member     atomic.Pointer[etcd.Member]
	// started guards client and etcdURL.
	started atomic.Bool
	client  *clientv3.Client
	etcdURL string

	// changing lets one membership change at a time through this server.
	changing chan struct{}
	// peerFile guards remembered, which is what peers.json holds.
	peerFile   sync.Mutex
	remembered []bootstrap.Server
	readiness  readiness

	background     context.Context
	stopBackground context.CancelFunc
	loops          sync.WaitGroup
}

// New returns a server that has done nothing yet.
func New(opts Options) *Server {
	s := &Server{opts: opts, files: pki.Files{Dir: opts.Dir}, log: opts.Log, waiting: logging.Waiting{Log: opts.Log}, changing: make(chan struct{}, 1)}
	s.background, s.stopBackground = context.WithCancel(context.Background())
	return s
}

// Prepare takes the start decision, gets the cluster's secrets, and issues this server's
// certificates. Whatever it refuses, it refuses before it has written anything.
func (s *Server) Prepare(ctx context.Context) error {
	if err := s.decide(); err != nil {
		return err
	}
	s.log.Debugf("The start decision is to %s", s.action)
	var err error
	switch s.action {
	case bootstrap.FinishRestore:
		s.log.Info("Finishing a restore that was cut off")
		if err := snapshot.FinishRestore(s.opts.Dir, *s.state.Unfinished); err != nil {
			return err
		}
		return s.Prepare(ctx)
	case bootstrap.Found, bootstrap.FinishFound:
		err = s.prepareFounding()
	case bootstrap.Join, bootstrap.Rejoin, bootstrap.FinishJoin:
		err = s.prepareJoin(ctx)
	case bootstrap.AttachDatastore, bootstrap.RestartDatastore:
		err = s.prepareExternal(ctx)
	default:
		err = s.prepareRestart()
	}
	if err != nil {
		return err
	}
	if err := s.secrets.Install(s.opts.Dir); err != nil {
		return err
	}
	// What a restore staged before it was killed may be gigabytes.
	if err := datadir.Remove(s.opts.Dir.Staging()); err != nil {
		return err
	}
	return s.issueCertificates()
}

// CheckStart makes those refusals of Prepare that need no other machine. It changes nothing.
func (s *Server) CheckStart() error {
	switch err := s.decide(); {
	case err != nil || s.action == bootstrap.FinishRestore:
		return err
	case s.action == bootstrap.Found || s.action == bootstrap.FinishFound:
		return s.checkForFounding()
	case s.state.Secrets != nil:
		return s.adopt(*s.state.Secrets)
	default:
		return nil
	}
}

func (s *Server) decide() (err error) {
	if s.state, err = bootstrap.ReadState(s.opts.Dir); err != nil {
		return err
	}
	s.action, err = bootstrap.Decide(s.state.Disk(), bootstrap.Asked{
		Datastore: s.opts.Datastore.IsExternal(),
		Server:    len(s.opts.JoinURLs) > 0,
		Token:     !s.opts.Token.IsZero(),
		FullToken: s.opts.Token.IsFull(),
	})
	return err
}

// adopt takes the secrets as this server's, unless its settings or files contradict them.
func (s *Server) adopt(secrets bootstrap.Secrets) error {
	b := secrets.Bundle
	if stamp := s.state.Stamp; stamp != nil && stamp.ClusterID != b.ClusterID {
		return join.Refuse("%s belongs to the cluster %s, not to the cluster %s; point this server at its own cluster, or move that directory away to start afresh",
			s.opts.Dir, stamp.ClusterID, b.ClusterID)
	}
	if err := s.opts.Wishes.CheckAgainst(b.Settings); err != nil {
		return join.Refuse("%v", err)
	}
	if t := s.opts.AgentToken; !t.IsZero() && (!t.Fits(b.CACerts()) || !token.SamePassword(t.Password, b.AgentPassword)) {
		return join.Refuse("the agent token is not the one that the cluster was founded with; remove the setting to inherit the cluster's")
	}
	if err := cmp.Or(s.files.CheckAgainst(b.Roots), s.checkAtFirst(b.Settings)); err != nil {
		return join.Refuse("%v", err)
	}
	s.secrets = secrets
	return nil
}

func (s *Server) checkAtFirst(settings config.ClusterWide) error {
	if s.opts.CheckSettings == nil || s.state.Secrets != nil || s.state.Stamp != nil {
		return nil
	}
	return s.opts.CheckSettings(settings)
}

// checkForFounding refuses the settings that a cluster could not live with.
func (s *Server) checkForFounding() error {
	return cmp.Or(s.opts.Wishes.CheckForFounding(), s.checkAtFirst(s.opts.Wishes.ClusterWide))
}

// tokenDigest names the stamp: for the token that was given if it is the cluster's, and else as before.
func (s *Server) tokenDigest() string {
	switch {
	case s.secrets.Accepts(s.opts.Token):
		return s.opts.Token.Digest()
	case s.state.Unfinished != nil && s.state.Unfinished.TokenDigest != "":
		return s.state.Unfinished.TokenDigest
	case s.state.Stamp != nil:
		return s.state.Stamp.TokenDigest
	default:
		return s.secrets.Token().Digest()
	}
}

func (s *Server) stamp() bootstrap.Stamp {
	stamp := bootstrap.Stamp{ClusterID: s.secrets.Bundle.ClusterID, Generation: s.Generation(), TokenDigest: s.tokenDigest()}
	if s.store != nil {
		stamp.External, stamp.ServerID = true, s.ID()
	}
	return stamp
}

func (s *Server) issueCertificates() error {
	authorities, err := s.secrets.Bundle.Roots.Parse()
	if err != nil {
		return err
	}
	settings := s.secrets.Bundle.Settings
	hosts := slices.Concat(s.opts.Hosts, s.opts.Wishes.TLSSANs, settings.TLSSANs, []string{
		settings.APIServiceIP().String(), "kubernetes", "kubernetes.default", "kubernetes.default.svc", "kubernetes.default.svc." + settings.ClusterDomain,
	})
	leaves := pki.ServerLeaves(s.Name(), s.opts.Member.Peer.Addr().String(), hosts)
	if err := s.files.EnsureLeaves(authorities, leaves, time.Now()); err != nil {
		return err
	}
	for _, leaf := range leaves {
		cert, err := s.files.Load(leaf.Name)
		if err != nil {
			return fmt.Errorf("reading back %s: %w", s.files.Cert(leaf.Name), err)
		}
		if end := cert.Leaf.NotAfter; s.certificatesExpire.IsZero() || end.Before(s.certificatesExpire) {
			s.certificatesExpire = end
		}
		if leaf.Name == pki.EtcdPeer {
			s.peers = join.NewPeerClient(authorities[pki.ServerCA].Certificate(), cert)
			s.peerTLS = &tls.Config{Certificates: []tls.Certificate{cert}, RootCAs: authorities[pki.EtcdPeerCA].Pool(), MinVersion: tls.VersionTLS12}
		}
	}
	return nil
}

// Start returns when a linearizable read has succeeded and the stamp is written. It reports the
// later end of the member through fail.
func (s *Server) Start(ctx context.Context, fail func(error)) error {
	var err error
	if s.store != nil {
		err = s.startExternal(ctx)
	} else {
		err = s.startEmbedded(ctx, fail)
	}
	s.started.Store(err == nil)
	return err
}

// Stop hands over etcd's leadership and stops the member.
func (s *Server) Stop(context.Context) error {
	s.stopBackground()
	s.loops.Wait()
	if s.client != nil {
		_ = s.client.Close()
	}
	if s.store != nil {
		s.store.Close()
	}
	if m := s.member.Load(); m != nil {
		m.Stop()
	}
	return nil
}

// Name is this server's name.
func (s *Server) Name() string { return s.opts.Member.Name }

// ID is this server's member ID, or what stands in for one on an external datastore.
func (s *Server) ID() etcd.ID { return etcd.ID(s.id.Load()) }

// Generation is the revision at which the cluster was last restored, or 0.
func (s *Server) Generation() int64 { return s.generation.Load() }

// Secrets are valid after Prepare.
func (s *Server) Secrets() bootstrap.Secrets { return s.secrets }

// Client is valid after Start.
func (s *Server) Client() *clientv3.Client { return s.client }

// EtcdURL is the loopback endpoint of the datastore, whichever kind it is. It is valid after Start.
func (s *Server) EtcdURL() string { return s.etcdURL }
