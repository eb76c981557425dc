package controllers

import (
	"context"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/cache"
	configv1 "k8s.io/kube-scheduler/config/v1"
	schedulerapp "k8s.io/kubernetes/cmd/kube-scheduler/app"
	scheduleroptions "k8s.io/kubernetes/cmd/kube-scheduler/app/options"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/scheme"
	"k8s.io/kubernetes/pkg/scheduler/apis/config/validation"

	"skerry/pkg/datadir"
)

// schedulerConfig returns the user's scheduler configuration file, if there is one, with skerry's
// kubeconfig in it. Upstream ignores the kubeconfig flag when it has a file, and any other
// kubeconfig would lead around the fence.
func (c Config) schedulerConfig(path string) ([]byte, error) {
	if path == "" {
		return nil, nil
	}
	cfg, err := scheduleroptions.LoadConfigFromFile(logr.Discard(), path)
	if err != nil {
		return nil, err
	}
	cfg.ClientConnection.Kubeconfig = c.SchedulerKubeconfig()
	if err := validation.ValidateKubeSchedulerConfiguration(cfg); err != nil {
		return nil, err
	}
	return runtime.Encode(scheme.Codecs.LegacyCodec(configv1.SchemeGroupVersion), cfg)
}

func (c Config) setUpScheduler(ctx context.Context, opts *scheduleroptions.Options) (run func() error, err error) {
	file, err := c.schedulerConfig(opts.ConfigFile)
	if err != nil {
		return nil, err
	}
	if file != nil {
		opts.ConfigFile = c.Files.Dir.Cred("scheduler-config.json")
		if err := datadir.WriteFile(opts.ConfigFile, file, 0o600); err != nil {
			return nil, err
		}
	}
	if opts.InformerName, err = cache.NewInformerName("kube-scheduler"); err != nil {
		return nil, err
	}
	completed, scheduler, err := schedulerapp.Setup(ctx, opts)
	return func() error { return schedulerapp.Run(ctx, completed, scheduler) }, err
}
