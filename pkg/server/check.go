package server

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sys/unix"

	"skerry/pkg/bootstrap"
	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/datastore"
	"skerry/pkg/etcd"
	"skerry/pkg/hostnet"
	"skerry/pkg/kube/apiserver"
	"skerry/pkg/kube/controllers"
	"skerry/pkg/logging"
)

// Check refuses settings that a server could not start with. It changes nothing.
func Check(cfg config.Server, logs *logging.Stream) error {
	logs.CaptureGlobals("apiserver")
	s, err := newServer(cfg, logs)
	if err != nil {
		return err
	}
	if err := s.checkSettings(); err != nil {
		return err
	}
	secrets, _ := datadir.ReadRecord[bootstrap.Secrets](cfg.DataDir.Secrets())
	switch {
	case secrets != nil:
		return cfg.Wishes.CheckAgainst(secrets.Bundle.Settings)
	case len(cfg.JoinURLs) > 0 && cfg.Token.IsZero() && !cfg.Datastore.IsExternal() && !datadir.Exists(cfg.DataDir.Token()):
		return bootstrap.ErrNoToken
	case len(cfg.JoinURLs) == 0 && !cfg.Token.IsFull():
		return cfg.Wishes.CheckForFounding()
	}
	return nil
}

func (s *server) checkSettings() error {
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
	settings := s.cfg.Wishes.ClusterWide
	if secrets, _ := datadir.ReadRecord[bootstrap.Secrets](s.cfg.DataDir.Secrets()); secrets != nil {
		settings = secrets.Bundle.Settings
	}
	if err := apiserver.CheckArgs(s.apiConfig(bootstrap.Bundle{Settings: settings}, s.memberConfig().ClientURL())); err != nil {
		return err
	}
	return controllers.CheckArgs(s.controllersConfig(settings))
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
