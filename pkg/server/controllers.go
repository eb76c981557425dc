package server

import (
	"context"
	"sync"

	"skerry/pkg/addon/deploy"
	"skerry/pkg/addon/nodes"
	"skerry/pkg/config"
	"skerry/pkg/kube/controllers"
	"skerry/pkg/lease"
	"skerry/pkg/supervisor"
)

// ControllersCommand is the hidden command as which the binary runs the controllers.
const ControllersCommand = "controllers"

func (s *server) controllersConfig(settings config.ClusterWide) controllers.Config {
	return controllers.Config{Files: s.files, Settings: settings, ManagerArgs: s.cfg.ControllerManagerArgs, SchedulerArgs: s.cfg.SchedulerArgs}
}

// compete runs the controllers whenever this server holds the cluster lease.
func (s *server) compete(ctx context.Context) {
	settings := s.cluster.Secrets().Bundle.Settings
	child := supervisor.Self(ControllersCommand, s.controllersConfig(settings), s.logs)
	s.controllers.Store(child)

	holder := lease.Holder{ID: s.cluster.ID(), Name: s.cluster.Name(), Generation: s.cluster.Generation()}
	s.lease.Run(ctx, s.cluster.Client(), holder, s.log, func(ctx context.Context) {
		var addons sync.WaitGroup
		defer addons.Wait()
		addons.Go(func() { s.logFailure(deploy.RunBuiltin(ctx, s.deployConfig(), settings)) })
		follower := nodes.Controller{Kube: s.backend.Kube, Servers: s.backend.ServerNodes, Disabled: s.disabled, HasEtcd: !s.cfg.Datastore.IsExternal(), Log: s.logs.For("nodes")}
		addons.Go(func() { follower.Run(ctx) })
		s.logFailure(child.Run(ctx))
	})
}

func (s *server) deployConfig() deploy.Config {
	return deploy.Config{API: s.api.Loopback(), Server: s.cluster.Name(), Disabled: s.disabled, Log: s.logs.For("manifests")}
}

func (s *server) applyManifests(ctx context.Context) {
	s.logFailure(deploy.RunDirectory(ctx, s.deployConfig(), s.cfg.DataDir.Manifests()))
}

// logFailure is for the parts without which the server is still worth running.
func (s *server) logFailure(err error) {
	if err != nil {
		s.log.Error(err)
	}
}
