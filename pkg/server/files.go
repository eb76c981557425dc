package server

import (
	"fmt"
	"os"
	"path/filepath"

	"skerry/pkg/agent"
	"skerry/pkg/datadir"
	"skerry/pkg/pki"
)

func (s *server) writeKubeconfigs() error {
	url := httpsURL(s.addrs.Local)
	child := s.controllersConfig(s.cluster.Secrets().Bundle.Settings)
	for path, user := range map[string]pki.LeafName{child.ManagerKubeconfig(): pki.ControllerManager, child.SchedulerKubeconfig(): pki.Scheduler} {
		// The server name is how the port knows these requests, and holds them to the lease.
		data, err := s.files.Kubeconfig(url, pki.ControllersHost, user)
		if err != nil {
			return err
		}
		if err := datadir.WriteFile(path, data, 0o600); err != nil {
			return err
		}
	}
	if err := s.writeAdminKubeconfig(url); err != nil {
		return fmt.Errorf("writing the kubeconfig: %w; see --write-kubeconfig", err)
	}
	return nil
}

func (s *server) writeAdminKubeconfig(url string) error {
	data, err := s.files.Kubeconfig(url, "", pki.Admin)
	if err != nil {
		return err
	}
	path := s.cfg.Kubeconfig
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	// Others must be able to enter the directory, or --write-kubeconfig-mode would mean nothing.
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	if err := datadir.WriteFile(path, data, s.cfg.KubeconfigMode); err != nil || s.cfg.KubeconfigGroup == nil {
		return err
	}
	return os.Chown(path, -1, *s.cfg.KubeconfigGroup)
}

func (s *server) writeLocal(etcdURL string) error {
	return datadir.WriteRecord(s.cfg.DataDir.Local(), datadir.LocalServer{
		Name: s.cfg.Node.Name, NodeIP: s.addrs.Node, URL: httpsURL(s.addrs.Local), EtcdURL: etcdURL,
		Kubeconfig: s.cfg.Kubeconfig, External: s.cfg.Datastore.IsExternal(), DisableAgent: s.cfg.DisableAgent,
		SnapshotDir: s.cfg.Snapshots.Dir, SnapshotName: s.cfg.Snapshots.Name, SnapshotCompress: s.cfg.Snapshots.Compress,
		Versions: agent.Versions(),
	})
}
