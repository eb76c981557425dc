package kubelet

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	logsapi "k8s.io/component-base/logs/api/v1"
	kubeletv1beta1 "k8s.io/kubelet/config/v1beta1"
	"k8s.io/kubernetes/cmd/kubelet/app/options"
	"sigs.k8s.io/yaml"

	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/kube/upstream"
	"skerry/pkg/node/dropin"
	"skerry/pkg/node/host"
	"skerry/pkg/pki"
)

const (
	configFile = datadir.RunDir + "/kubelet.json"
	dropInDir  = datadir.RunDir + "/kubelet.d"
	// ResolvConf is what pods get that do not use the cluster's DNS.
	ResolvConf = datadir.RunDir + "/resolv.conf"
)

// Config is the kubelet's part of the settings.
type Config struct {
	Files    pki.NodeFiles
	Node     config.Node
	IP       netip.Addr
	Settings config.ClusterWide
	Host     host.Facts
	// Socket is the container runtime's.
	Socket string
}

// Root is where the kubelet keeps pods' volumes, and where CSI drivers look for it.
func Root(args config.Args) string { return args.Last("root-dir", datadir.KubeletRoot) }

func (c Config) policy() config.ArgPolicy {
	p := config.ArgPolicy{
		Setting: "kubelet-arg",
		Owned: config.Pairs(
			"config", configFile,
			"config-dir", dropInDir,
			"kubeconfig", c.Files.Kubeconfig(),
			"hostname-override", c.Node.Name,
			"node-ip", c.IP.String(),
			"container-runtime-endpoint", "unix://"+c.Socket,
			"client-ca-file", c.Files.ClientCA(),
			"tls-cert-file", c.Files.Serving(),
			"tls-private-key-file", c.Files.Key(),
		),
		Forbidden: []string{"bootstrap-kubeconfig", "rotate-", "cert-dir", "version"},
		Defaults:  config.Pairs("root-dir", datadir.KubeletRoot),
	}
	for _, l := range c.Node.Labels {
		p.Always = append(p.Always, config.Arg{Key: "node-labels", Value: l.Key + "=" + l.Value})
	}
	return p
}

// userArgs leaves out the flags that name files, which become drop-ins.
func (c Config) userArgs() config.Args {
	return slices.DeleteFunc(slices.Clone(c.Node.KubeletArgs), func(a config.Arg) bool { return a.Key == "config" || a.Key == "config-dir" })
}

func (c Config) defaults() kubeletv1beta1.KubeletConfiguration {
	driver := "cgroupfs"
	if c.Host.Systemd {
		driver = "systemd"
	}
	return kubeletv1beta1.KubeletConfiguration{
		TypeMeta:           typeMeta(),
		ClusterDNS:         []string{c.Settings.ClusterDNS.String()},
		ClusterDomain:      c.Settings.ClusterDomain,
		ResolverConfig:     new(ResolvConf),
		StaticPodPath:      c.Files.Dir.StaticPods(),
		RegisterWithTaints: c.Node.Taints,
		// The default is under /usr, and the kubelet would create it.
		VolumePluginDir:        c.Files.Dir.Agent("flexvolume"),
		CgroupDriver:           driver,
		OOMScoreAdj:            new(int32(c.Host.OOMScore)),
		FailCgroupV1:           new(false),
		FailSwapOn:             new(false),
		MakeIPTablesUtilChains: new(c.Host.Firewall == host.IPTables),
		SerializeImagePulls:    new(false),
		MaxParallelImagePulls:  new(int32(3)),
		// Upstream's 10 and 15 per cent would waste much of a small disk.
		EvictionHard: map[string]string{"memory.available": "100Mi", "nodefs.available": "5%", "imagefs.available": "5%", "nodefs.inodesFree": "5%", "imagefs.inodesFree": "5%"},
		FeatureGates: map[string]bool{"KubeletInUserNamespace": c.Host.InUserNamespace},
		Logging:      logsapi.LoggingConfiguration{Format: logFormat},
	}
}

func typeMeta() metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: kubeletv1beta1.SchemeGroupVersion.String(), Kind: "KubeletConfiguration"}
}

func (c Config) dropIns() ([][]byte, error) {
	args := c.Node.KubeletArgs
	paths := args.Values("config")
	for _, dir := range append([]string{c.Files.Dir.KubeletDropIns()}, args.Values("config-dir")...) {
		more, err := dropin.List(dir, ".conf", ".yaml", ".yml")
		if err != nil {
			return nil, err
		}
		paths = append(paths, more...)
	}
	return dropin.Read(paths, cleanDropIn)
}

// cleanDropIn refuses a key that the kubelet does not have, which it would pass over in silence.
func cleanDropIn(text []byte) ([]byte, error) {
	var typed kubeletv1beta1.KubeletConfiguration
	if err := yaml.UnmarshalStrict(text, &typed); err != nil {
		for errors.Unwrap(err) != nil {
			err = errors.Unwrap(err)
		}
		return nil, errors.New(strings.TrimPrefix(err.Error(), "json: "))
	}
	want := typeMeta()
	if typed.TypeMeta != (metav1.TypeMeta{}) && typed.TypeMeta != want {
		return nil, fmt.Errorf("it must have apiVersion %s and kind %s", want.APIVersion, want.Kind)
	}
	// The typed form has every key, and the file must set only its own.
	var keys map[string]json.RawMessage
	if err := yaml.Unmarshal(text, &keys); err != nil || len(keys) == 0 {
		return nil, err
	}
	keys["apiVersion"], keys["kind"] = fmt.Appendf(nil, "%q", want.APIVersion), fmt.Appendf(nil, "%q", want.Kind)
	return json.Marshal(keys)
}

// CheckDropIns refuses the files that the kubelet could not read.
func (c Config) CheckDropIns() error {
	_, err := c.dropIns()
	return err
}

// CheckArgs refuses the --kubelet-arg values that the kubelet could not read.
func (c Config) CheckArgs() error {
	if len(c.Node.KubeletArgs) == 0 {
		return nil
	}
	cfg, err := options.NewKubeletConfiguration()
	if err != nil {
		return err
	}
	sets, _ := upstream.OneSet(func(flags *pflag.FlagSet) {
		options.NewKubeletFlags().AddFlags(flags)
		options.AddKubeletConfigFlags(flags, cfg)
		options.AddGlobalFlags(flags)
	})
	return upstream.SetFlags(sets, c.policy(), c.userArgs())
}

// Write writes the files that Run reads.
func (c Config) Write() error {
	texts, err := c.dropIns()
	if err != nil {
		return err
	}
	base, err := json.Marshal(c.defaults())
	return errors.Join(err, datadir.WriteFile(configFile, base, 0o600), dropin.Write(dropInDir, ".conf", texts), datadir.MkdirAll(c.Files.Dir.StaticPods()))
}
