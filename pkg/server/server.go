// Package server assembles a server from its components. It is wiring only.
package server

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/sirupsen/logrus"

	"skerry/pkg/bootstrap"
	"skerry/pkg/cluster"
	"skerry/pkg/config"
	"skerry/pkg/etcd"
	"skerry/pkg/front"
	"skerry/pkg/hostnet"
	"skerry/pkg/join"
	"skerry/pkg/kube/apiserver"
	"skerry/pkg/lease"
	"skerry/pkg/logging"
	"skerry/pkg/memory"
	"skerry/pkg/pki"
	"skerry/pkg/registrar"
	"skerry/pkg/supervisor"
)

// The stop timeouts add up to less than ten seconds, whatever hangs.
const (
	stopControllers = 1500 * time.Millisecond
	stopAPI         = 3 * time.Second
	stopDatastore   = 4 * time.Second
	stopSmall       = 400 * time.Millisecond
	stopTiny        = 200 * time.Millisecond

	startAPI = 5 * time.Minute
)

type server struct {
	cfg   config.Server
	addrs hostnet.Addresses
	files pki.Files
	logs  *logging.Stream
	log   *logrus.Entry

	cluster     *cluster.Server
	port        front.Front
	api         apiserver.Server
	lease       lease.Lease
	controllers atomic.Pointer[supervisor.Child]
	registrar   registrar.Registrar
	// backend is set once the API is up.
	backend *registrar.Backend
}

// Run runs a server until ctx ends or a component fails. argv is the command line with which it
// starts itself again after a fatal error in etcd or Kubernetes.
func Run(ctx context.Context, cfg config.Server, logs *logging.Stream, argv []string) error {
	logs.CaptureGlobals("apiserver")
	hostnet.AwaitNetwork(ctx, cfg.DataDir, (&logging.Waiting{Log: logs.For("server")}).Say)
	s, err := newServer(cfg, logs)
	if err != nil {
		return err
	}
	if err := s.checkSettings(ctx); err != nil {
		return err
	}
	lock, err := cfg.DataDir.Lock()
	if err != nil {
		return err
	}
	defer lock.Release()
	if err := s.checkHost(); err != nil {
		return err
	}

	notifier := supervisor.TakeNotifier()
	core := supervisor.Core{Record: cfg.DataDir.LastCrash(), Argv: argv, Env: notifier.Environ, Log: s.log}
	if core.Resume(ctx) != nil {
		return nil
	}
	logs.OnFatal(func(cause string) { core.Restart(ctx, cause) })
	memory.Tune()

	err = supervisor.Run(ctx, s.log,
		supervisor.Component{Name: "the secrets", Start: s.prepare},
		supervisor.Component{Name: "the API port", Start: s.listen, Stop: s.port.Close, StopTimeout: stopSmall},
		supervisor.Background("the node", stopSmall, s.runNode),
		supervisor.Component{Name: "the datastore", Start: s.startDatastore, Stop: s.cluster.Stop, StopTimeout: stopDatastore},
		supervisor.Component{Name: "the API server", Start: s.startAPI, StartTimeout: startAPI, Stop: s.stopAPI, StopTimeout: stopAPI},
		supervisor.Component{Name: "the registrar", Start: s.newBackend},
		supervisor.Background("the routes for nodes", stopTiny, s.openToNodes),
		supervisor.Background("the manifests", stopTiny, s.applyManifests),
		supervisor.Background("the controllers", stopControllers, s.compete),
		supervisor.Background("the greeting", stopTiny, func(ctx context.Context) { s.greet(ctx, notifier) }),
	)
	if lost, ok := errors.AsType[lostQuorum](err); ok && ctx.Err() == nil {
		core.Restart(ctx, lost.Error())
	}
	if err == nil {
		s.log.Info("Stopped")
	}
	return err
}

func newServer(cfg config.Server, logs *logging.Stream) (*server, error) {
	addrs, err := hostnet.Resolve(cfg)
	if err != nil {
		return nil, err
	}
	s := &server{cfg: cfg, addrs: addrs, files: pki.Files{Dir: cfg.DataDir}, logs: logs, log: logs.For("server")}
	hosts := []string{addrs.Advertise.String(), addrs.Local.Addr().String()}
	for _, ip := range cfg.API.ExternalIPs {
		hosts = append(hosts, ip.String())
	}
	s.cluster = cluster.New(cluster.Options{
		Dir: cfg.DataDir, Token: cfg.Token, AgentToken: cfg.AgentToken, JoinURLs: cfg.JoinURLs, Wishes: cfg.Wishes,
		Member: s.memberConfig(), Datastore: cfg.Datastore, URL: httpsURL(addrs.Peer), Hosts: hosts,
		Kubernetes: s, CheckSettings: s.checkRanges, CheckName: s.registrar.CheckServerName, Log: logs.For("cluster"),
	})
	return s, nil
}

func httpsURL(addr netip.AddrPort) string { return "https://" + addr.String() }

func (s *server) memberConfig() etcd.Config {
	return etcd.Config{
		Name: s.cfg.Node.Name, Files: s.files, Peer: netip.AddrPortFrom(s.addrs.Node, s.cfg.Etcd.PeerPort),
		ClientPort: s.cfg.Etcd.ClientPort, Args: s.cfg.Etcd.Args, Log: s.logs.Zap("etcd"),
	}
}

func (s *server) apiConfig(bundle bootstrap.Bundle, etcdURL string) apiserver.Config {
	return apiserver.Config{Files: s.files, Bundle: bundle, Local: s.addrs.Local, Advertise: s.addrs.Advertise, EtcdURL: etcdURL, Args: s.cfg.APIServerArgs}
}

func (s *server) prepare(ctx context.Context, _ func(error)) error {
	if err := pki.AwaitClock(ctx, time.Now, (&logging.Waiting{Log: s.log}).Say); err != nil {
		return err
	}
	if err := s.cluster.Prepare(ctx); err != nil {
		return err
	}
	if err := s.writeKubeconfigs(); err != nil {
		return err
	}
	return s.writeLocal(s.memberConfig().ClientURL())
}

func (s *server) listen(_ context.Context, fail func(error)) error {
	routes, err := join.NewHandler(s.cluster, &s.registrar, s.cluster.Secrets())
	if err != nil {
		return err
	}
	cert, err := s.files.Load(pki.Serving)
	if err != nil {
		return err
	}
	routes.ServeRelease(cert.Leaf)
	s.port.Routes, s.port.Fence, s.port.Vet, s.port.Log = routes, s.lease.Admit, s.vetNode, s.logs.Std("port")
	return s.port.Listen(s.addrs.Listen, cert, fail)
}

func (s *server) startDatastore(ctx context.Context, fail func(error)) error {
	if err := s.cluster.Start(ctx, fail); err != nil {
		return err
	}
	return s.writeLocal(s.cluster.EtcdURL())
}

// lostQuorum is a start of the API server that failed for want of etcd. It cannot start twice in
// one process, so the core starts again and waits.
type lostQuorum struct{ error }

func (s *server) startAPI(ctx context.Context, fail func(error)) error {
	err := s.api.Start(ctx, s.apiConfig(s.cluster.Secrets().Bundle, s.cluster.EtcdURL()), &s.port, s.logs, fail)
	if err == nil {
		s.port.SetOpen(true)
		return nil
	}
	if errors.Is(ctx.Err(), context.Canceled) {
		return err
	}
	if !s.cluster.Self(context.WithoutCancel(ctx)).Quorum {
		return lostQuorum{err}
	}
	s.logs.ShowHeld()
	return err
}

func (s *server) stopAPI(ctx context.Context) error {
	s.port.SetOpen(false)
	return s.api.Stop(ctx)
}

// APIReady implements cluster.Kubernetes.
func (s *server) APIReady() bool { return s.port.IsOpen() }

// ControllersReady implements cluster.Kubernetes.
func (s *server) ControllersReady() bool {
	child := s.controllers.Load()
	return child != nil && child.Ready()
}

// Authenticates implements cluster.Kubernetes.
func (s *server) Authenticates(r *http.Request) bool { return s.api.Authenticates(r) }
