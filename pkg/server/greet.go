package server

import (
	"context"
	"os"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"skerry/pkg/kube/controllers"
	"skerry/pkg/memory"
	"skerry/pkg/shell"
	"skerry/pkg/supervisor"
	"skerry/pkg/version"
)

// greet tells the user and the service manager that the server is up, and later that it is stopping.
func (s *server) greet(ctx context.Context, notifier supervisor.Notifier) {
	defer func() {
		s.logs.SetUp(false)
		notifier.Send(daemon.SdNotifyStopping)
		s.log.Info("Stopping")
	}()
	if !s.awaitControllers(ctx) && ctx.Err() == nil {
		s.logs.ShowHeld()
		s.log.Warn("The controllers have not made the default ServiceAccount yet; see `skerry status`")
	}
	if ctx.Err() != nil {
		return
	}
	s.log.Infof("skerry %s is ready at %s", version.Current(), httpsURL(s.addrs.Peer))
	s.log.Infof("To use the cluster: %s kubectl get nodes (the kubeconfig is %s)", s.command(), s.cfg.Kubeconfig)
	tokenFile := s.cfg.DataDir.Token()
	if s.cfg.Datastore.IsExternal() {
		s.log.Infof("To add a server, run there: skerry server with the same --datastore settings and --token TOKEN (the token is in %s)", tokenFile)
	} else {
		s.log.Infof("To add a server, run there: skerry server --server %s --token TOKEN (the token is in %s)", httpsURL(s.addrs.Peer), tokenFile)
	}
	s.log.Infof("To add a node, run there: skerry agent --server %s --token TOKEN (the token is in %s)", httpsURL(s.addrs.Peer), s.cfg.DataDir.AgentToken())
	s.log.Info("Keep a copy of the token somewhere safe, off this machine: no backup can be restored without it")
	notifier.Send(daemon.SdNotifyReady)

	if supervisor.Sleep(ctx, memory.SettleTime) == nil {
		s.logs.SetUp(true)
		memory.Release()
	}
	<-ctx.Done()
}

// awaitControllers waits until the cluster can take a pod, and it is settled who runs the controllers.
func (s *server) awaitControllers(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return s.lease.AwaitHolder(ctx) == nil && controllers.AwaitDefaultAccount(ctx, s.backend.Kube) == nil
}

// command is how to call skerry so that it finds this server.
func (s *server) command() string {
	name := shell.Quote(os.Args[0])
	if s.cfg.DataDirIsDefault {
		return name
	}
	return name + " --data-dir " + shell.Quote(string(s.cfg.DataDir))
}
