package server

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"golang.org/x/sys/unix"

	"skerry/pkg/agent"
	"skerry/pkg/bootstrap"
	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/datastore"
	"skerry/pkg/etcd"
	"skerry/pkg/hostnet"
	"skerry/pkg/kube/apiserver"
	"skerry/pkg/kube/controllers"
	"skerry/pkg/logging"
	"skerry/pkg/supervisor"
)

// Check refuses settings that a server could not start with. It changes nothing.
func Check(ctx context.Context, cfg config.Server, logs *logging.Stream) error {
	logs.CaptureGlobals("apiserver")
	s, err := newServer(cfg, logs)
	if err != nil {
		return err
	}
	if err := s.checkSettings(ctx); err != nil {
		return err
	}
	if err := s.cluster.CheckStart(); err != nil || cfg.DisableAgent {
		return err
	}
	node, err := NodeOf(cfg, logs)
	if err != nil {
		return err
	}
	return node.CheckAll()
}

func (s *server) checkSettings(ctx context.Context) error {
	if err := agent.CheckUpgrade(s.cfg.DataDir); err != nil {
		return err
	}
	if s.cfg.Datastore.IsExternal() {
		if _, err := datastore.LoadTLS(s.cfg.Datastore); err != nil {
			return err
		}
	} else {
		if err := etcd.CheckArch(runtime.GOARCH, os.Getenv("ETCD_UNSUPPORTED_ARCH")); err != nil {
			return err
		}
		if err := etcd.CheckArgs(s.cfg.Etcd.Args); err != nil {
			return err
		}
	}
	node, err := NodeOf(s.cfg, s.logs)
	if err != nil {
		return err
	}
	if err := node.CheckFlags(); err != nil {
		return err
	}
	settings := knownSettings(s.cfg)
	if err := controllers.CheckArgs(s.controllersConfig(settings)); err != nil || len(s.cfg.APIServerArgs) == 0 {
		return err
	}
	question := s.apiConfig(bootstrap.Bundle{Settings: settings}, s.memberConfig().ClientURL())
	objection, err := supervisor.Ask(ctx, []string{"skerry", DryRunCommand}, supervisor.ChildEnv(), question)
	if err != nil {
		return fmt.Errorf("checking --kube-apiserver-arg: %w", err)
	}
	if objection != "" {
		return fmt.Errorf("--kube-apiserver-arg: %s", strings.TrimPrefix(objection, "--kube-apiserver-arg: "))
	}
	return nil
}

// DryRunCommand is the hidden command as which the binary tries out the API server's flags.
const DryRunCommand = "try-apiserver"

// DryRun is that child. It prints its objection, if it has one.
func DryRun(ctx context.Context, stdin io.Reader, stdout io.Writer) error {
	var cfg apiserver.Config
	if err := json.NewDecoder(stdin).Decode(&cfg); err != nil {
		return err
	}
	logging.New(io.Discard, logging.Text, false).CaptureGlobals("apiserver")
	if objection := apiserver.DryRun(ctx, cfg); objection != nil {
		fmt.Fprint(stdout, objection)
	}
	return nil
}

// CheckPorts refuses a host on which a stopped server could not listen.
func CheckPorts(cfg config.Server, logs *logging.Stream) error {
	s, err := newServer(cfg, logs)
	if err != nil {
		return err
	}
	return s.checkHost()
}

// checkHost finds now what would otherwise fail half-way through a founding or a join.
func (s *server) checkHost() error {
	if err := hostnet.CheckFree(s.addrs.Listen, "--https-listen-port", "--bind-address"); err != nil {
		return err
	}
	if member := s.memberConfig(); !s.cfg.Datastore.IsExternal() {
		if err := hostnet.CheckFree(member.Peer.String(), "--etcd-peer-port", "--node-ip"); err != nil {
			return err
		}
		if err := hostnet.CheckFree(member.ClientAddr().String(), "--etcd-client-port", "the loopback address"); err != nil {
			return err
		}
	}
	return checkWritable(s.cfg.Kubeconfig)
}

func checkWritable(kubeconfig string) error {
	if info, err := os.Stat(kubeconfig); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("the kubeconfig %s is not a regular file; choose another --write-kubeconfig", kubeconfig)
	}
	dir := filepath.Dir(kubeconfig)
	for !datadir.Exists(dir) {
		dir = filepath.Dir(dir)
	}
	if err := unix.Access(dir+"/.", unix.W_OK); err != nil {
		return fmt.Errorf("cannot write the kubeconfig %s: %w; choose another --write-kubeconfig", kubeconfig, err)
	}
	return nil
}
