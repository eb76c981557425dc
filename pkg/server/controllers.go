package server

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/sirupsen/logrus"

	"skerry/pkg/addon/builtin"
	"skerry/pkg/config"
	"skerry/pkg/kube/controllers"
	"skerry/pkg/lease"
	"skerry/pkg/logging"
	"skerry/pkg/supervisor"
)

// ControllersCommand is the hidden command as which the binary runs the controllers.
const ControllersCommand = "controllers"

func (s *server) controllersConfig(settings config.ClusterWide) controllers.Config {
	return controllers.Config{Files: s.files, Settings: settings, ManagerArgs: s.cfg.ControllerManagerArgs, SchedulerArgs: s.cfg.SchedulerArgs, Debug: s.cfg.Debug}
}

// childEnv leaves out skerry's own settings, among which may be the token.
func childEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "SKERRY_") })
}

// compete runs the controllers whenever this server holds the cluster lease.
func (s *server) compete(ctx context.Context) {
	child := &s.controllers
	child.Name, child.Args = "controllers", []string{"skerry", ControllersCommand}
	child.Env = childEnv()
	child.Input, _ = json.Marshal(s.controllersConfig(s.cluster.Secrets().Bundle.Settings)) // plain data
	child.Output, child.Log = s.logs.Relay("controllers"), s.log

	holder := lease.Holder{ID: s.cluster.ID(), Name: s.cluster.Name(), Generation: s.cluster.Generation()}
	s.lease.Run(ctx, s.cluster.Client(), holder, s.log, func(ctx context.Context) {
		applied := make(chan struct{})
		go func() {
			defer close(applied)
			s.applyManifests(ctx)
		}()
		child.Run(ctx)
		<-applied
	})
}

func (s *server) applyManifests(ctx context.Context) {
	for failures := 1; ; failures++ {
		err := builtin.Apply(ctx, s.api.Loopback())
		if err == nil || supervisor.Sleep(ctx, supervisor.Backoff(failures)+time.Second) != nil {
			return
		}
		s.log.Warnf("Trying again after %v", err)
	}
}

// RunControllers is the child. It reports its own failure, as a log line for the parent, and
// returns whether it ended well.
func RunControllers(ctx context.Context, stdin io.Reader, stderr io.Writer) bool {
	ctx, cfg, err := supervisor.ReadInput[controllers.Config](ctx, stdin)
	logs := logging.New(stderr, logging.JSON, cfg.Debug)
	if err == nil {
		logs.CaptureGlobals("controllers")
		tuneMemory()
		time.AfterFunc(settleTime, func() { logs.SetUp(true) })
		err = controllers.Run(ctx, cfg, logs, func() {
			supervisor.SignalReady()
			time.AfterFunc(settleTime, releaseMemory)
		})
	}
	if err != nil {
		logs.ShowHeld()
		logs.For("controllers").Log(logrus.FatalLevel, err)
	}
	return err == nil
}
