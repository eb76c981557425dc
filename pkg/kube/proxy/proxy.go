// Package proxy runs upstream's kube-proxy, in the node child.
package proxy

import (
	"context"
	"fmt"
	"net/netip"
	"strconv"

	"github.com/spf13/pflag"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/cmd/kube-proxy/app"

	"skerry/pkg/config"
	"skerry/pkg/kube/upstream"
	"skerry/pkg/logging"
	"skerry/pkg/node/host"
)

// Config is kube-proxy's part of the settings.
type Config struct {
	NodeName   string
	Kubeconfig string
	Pods       netip.Prefix
	Host       host.Facts
	Args       config.Args
}

func (c Config) policy() config.ArgPolicy {
	p := config.ArgPolicy{
		Setting:   "kube-proxy-arg",
		Owned:     config.Pairs("kubeconfig", c.Kubeconfig, "hostname-override", c.NodeName),
		Forbidden: []string{"config", "master", "write-config-to", "cleanup", "init-only"},
		Defaults: config.Pairs(
			"proxy-mode", string(c.Host.Firewall),
			"oom-score-adj", strconv.Itoa(c.Host.OOMScore),
			"cluster-cidr", c.Pods.String(),
			// In nftables mode, NodePorts would otherwise answer on the node's main address alone.
			"nodeport-addresses", "0.0.0.0/0",
		),
	}
	if !c.Host.CanSizeConntrack {
		p.Defaults = append(p.Defaults, config.Pairs("conntrack-max-per-core", "0")...)
	}
	if c.Host.InUserNamespace {
		p.Defaults = append(p.Defaults, config.Pairs("conntrack-tcp-timeout-established", "0s", "conntrack-tcp-timeout-close-wait", "0s")...)
	}
	return p
}

func (c Config) parse() (*app.Options, *pflag.FlagSet, error) {
	opts := app.NewOptions()
	sets, flags := upstream.OneSet(opts.AddFlags)
	return opts, flags, upstream.SetFlags(sets, c.policy(), c.Args)
}

// Check refuses the --kube-proxy-arg values that kube-proxy could not read.
func (c Config) Check() error {
	if len(c.Args) == 0 {
		return nil
	}
	_, _, err := c.parse()
	return err
}

// New sets the process's feature gates, and returns the function that runs kube-proxy. That ends
// the process when the Node is deleted or changes its address.
func New(c Config, logs *logging.Stream) (run func(context.Context) error, err error) {
	opts, flags, err := c.parse()
	if err != nil {
		return nil, err
	}
	if err = opts.Complete(flags); err == nil {
		err = opts.Validate()
	}
	if err != nil {
		return nil, fmt.Errorf("--kube-proxy-arg: %w", err)
	}
	return func(ctx context.Context) error { return opts.Run(klog.NewContext(ctx, logs.Logr("kube-proxy"))) }, nil
}
