package apiserver

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"

	"skerry/pkg/bootstrap"
	"skerry/pkg/datadir"
	"skerry/pkg/pki"
)

// DryRun takes the API server as far as it goes without etcd, on throwaway keys, and so finds the
// flags and files that it could not start with. It needs only the bundle's settings. It uses up
// its process, in which no API server can start afterwards.
//
// Finding such a mistake later would be costly: by then a joiner votes, and its exit can take a
// small cluster's quorum with it.
func DryRun(ctx context.Context, c Config) error {
	scratch, err := os.MkdirTemp("", "skerry-check-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	c.Files, c.EtcdURL = pki.Files{Dir: datadir.Dir(scratch)}, "unix://"+filepath.Join(scratch, "no-etcd")
	if c.Bundle, err = throwawayBundle(c); err != nil {
		return err
	}
	opts, err := complete(ctx, c)
	if err != nil {
		return err
	}
	// Upstream tests the audit log by creating it.
	if path := opts.Audit.LogOptions.Path; path != "" && path != "-" && !datadir.Exists(path) {
		unmake, _ := datadir.Provisional(filepath.Dir(path))
		defer unmake()
		defer func() { _ = os.Remove(path) }()
	}
	// This is the one part of NewConfig that waits for etcd.
	if err := feature.DefaultMutableFeatureGate.SetFromMap(map[string]bool{string(features.UnknownVersionInteroperabilityProxy): false}); err != nil {
		return err
	}
	_, err = app.NewConfig(opts)
	return err
}

func throwawayBundle(c Config) (bootstrap.Bundle, error) {
	now := time.Now()
	roots, err := c.Files.Standalone("check", c.Advertise.String(), now)
	return bootstrap.NewBundle(roots, c.Bundle.Settings, "", now), err
}
