package controllers

import (
	"errors"
	"fmt"
	"slices"

	basecompatibility "k8s.io/component-base/compatibility"
	managerapp "k8s.io/kubernetes/cmd/kube-controller-manager/app"
	manageroptions "k8s.io/kubernetes/cmd/kube-controller-manager/app/options"
	scheduleroptions "k8s.io/kubernetes/cmd/kube-scheduler/app/options"

	"skerry/pkg/config"
	"skerry/pkg/kube/upstream"
	"skerry/pkg/pki"
)

// Config is all that the child is told.
type Config struct {
	Files         pki.Files          `json:"files"`
	Settings      config.ClusterWide `json:"settings"`
	ManagerArgs   config.Args        `json:"managerArgs"`
	SchedulerArgs config.Args        `json:"schedulerArgs"`
}

// ManagerKubeconfig is where the core writes the controller manager's kubeconfig.
func (c Config) ManagerKubeconfig() string { return c.Files.Dir.Cred("controller.kubeconfig") }

// SchedulerKubeconfig is where the core writes the scheduler's kubeconfig.
func (c Config) SchedulerKubeconfig() string { return c.Files.Dir.Cred("scheduler.kubeconfig") }

// sharedPolicy is for both programs. The cluster lease replaces their own elections.
func sharedPolicy(setting, kubeconfig string, user config.Args) config.ArgPolicy {
	p := config.ArgPolicy{
		Setting:   setting,
		Owned:     config.Pairs("kubeconfig", kubeconfig, "authentication-kubeconfig", kubeconfig, "authorization-kubeconfig", kubeconfig, "leader-elect", "false"),
		Forbidden: []string{"master", "leader-elect-", "enable-leader-migration", "write-config-to"},
		// Upstream's 20 requests a second cost seconds at every start.
		Defaults: config.Pairs("profiling", "false", "bind-address", "127.0.0.1", "kube-api-qps", "100", "kube-api-burst", "200"),
	}
	if !user.Has("bind-address") {
		// The port serves only metrics, so it opens for those who say where they want them.
		p.Defaults = append(p.Defaults, config.Pairs("secure-port", "0")...)
	}
	return p
}

func (c Config) managerPolicy() config.ArgPolicy {
	f := c.Files
	p := sharedPolicy("kube-controller-manager-arg", c.ManagerKubeconfig(), c.ManagerArgs)
	p.Owned = append(p.Owned, config.Pairs(
		"cluster-cidr", c.Settings.ClusterCIDR.String(),
		"service-cluster-ip-range", c.Settings.ServiceCIDR.String(),
		"root-ca-file", f.ServerChain(),
		"service-account-private-key-file", f.ServiceAccountKey(),
		"use-service-account-credentials", "true",
	)...)
	for signer, ca := range map[string]pki.AuthorityName{
		"kubelet-serving": pki.ServerCA, "kubelet-client": pki.ClientCA, "kube-apiserver-client": pki.ClientCA, "legacy-unknown": pki.ClientCA,
	} {
		p.Owned = append(p.Owned, config.Pairs("cluster-signing-"+signer+"-cert-file", f.Trust(ca), "cluster-signing-"+signer+"-key-file", f.SigningKey(ca))...)
	}
	p.Forbidden = append(p.Forbidden, "cluster-signing-cert-file", "cluster-signing-key-file")
	p.Defaults = append(p.Defaults, config.Pairs(
		"allocate-node-cidrs", "true",
		"controllers", "*,bootstrapsigner,tokencleaner",
		// The default is under /usr, and the controller manager would create it.
		"flex-volume-plugin-dir", f.Dir.FlexVolumes(),
	)...)
	return p
}

// parse sets both programs' flags. They share one process, and so one registry of feature gates.
func (c Config) parse(registry basecompatibility.ComponentGlobalsRegistry) (*manageroptions.KubeControllerManagerOptions, *scheduleroptions.Options, error) {
	manager, err := manageroptions.NewKubeControllerManagerOptions()
	if err != nil {
		return nil, nil, err
	}
	manager.ComponentGlobalsRegistry = registry
	flags := manager.Flags(managerapp.KnownControllers(), managerapp.ControllersDisabledByDefault(), managerapp.ControllerAliases())
	manager.ParsedFlags = &flags
	scheduler := scheduleroptions.NewOptionsWithComponentGlobalsRegistry(registry)

	if err := upstream.SetFlags(flags, c.managerPolicy(), c.ManagerArgs); err != nil {
		return nil, nil, err
	}
	err = upstream.SetFlags(*scheduler.Flags, sharedPolicy("kube-scheduler-arg", c.SchedulerKubeconfig(), c.SchedulerArgs), c.SchedulerArgs)
	return manager, scheduler, err
}

// CheckArgs refuses --kube-controller-manager-arg and --kube-scheduler-arg values that the child
// could not start with.
func CheckArgs(c Config) error {
	if len(slices.Concat(c.ManagerArgs, c.SchedulerArgs)) == 0 {
		return nil
	}
	registry, err := upstream.ScratchRegistry()
	if err != nil {
		return err
	}
	manager, scheduler, err := c.parse(registry)
	if err != nil {
		return err
	}
	if err := registry.Set(); err != nil {
		return fmt.Errorf("--kube-controller-manager-arg or --kube-scheduler-arg: %w", err)
	}
	if err := manager.Validate(managerapp.KnownControllers(), managerapp.ControllersDisabledByDefault(), managerapp.ControllerAliases()); err != nil {
		return fmt.Errorf("--kube-controller-manager-arg: %w", err)
	}
	_, err = c.schedulerConfig(scheduler.ConfigFile)
	if err := errors.Join(append(scheduler.SecureServing.Validate(), err)...); err != nil {
		return fmt.Errorf("--kube-scheduler-arg: %w", err)
	}
	return nil
}
