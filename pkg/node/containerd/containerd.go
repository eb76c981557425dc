// Package containerd configures the built-in containerd, and describes it as a child process.
package containerd

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"

	"github.com/containerd/containerd/v2/plugins/snapshots/overlay/overlayutils"
	"github.com/pelletier/go-toml/v2"

	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/logging"
	"skerry/pkg/memory"
	"skerry/pkg/node/dropin"
	"skerry/pkg/node/host"
	"skerry/pkg/node/images"
	"skerry/pkg/node/registries"
	"skerry/pkg/supervisor"
)

const (
	configFile = datadir.RunDir + "/containerd.toml"
	dropInDir  = datadir.RunDir + "/containerd.d"
	shim       = "io.containerd.runc.v2"
)

// Config is containerd's part of the settings.
type Config struct {
	Dir     datadir.Dir
	Options config.Runtime
	Host    host.Facts
	// OwnCNI says that the user brings a pod network, which uses the usual paths.
	OwnCNI bool
}

// Setup is a containerd that is ready to be run.
type Setup struct {
	Child       *supervisor.Child
	Snapshotter string
}

// OptionalRuntimes are the programs that become a runtime when the host has them, by its name.
func OptionalRuntimes() map[string][]string {
	return map[string][]string{"crun": {"crun"}, "nvidia": {"nvidia-container-runtime", "/usr/local/nvidia/toolkit/nvidia-container-runtime"}}
}

func (c Config) runtimes() map[string]runtime {
	all := map[string]runtime{"runc": {Type: shim, Options: runtimeOptions{SystemdCgroup: c.Host.Systemd}}}
	for name, programs := range OptionalRuntimes() {
		for _, program := range programs {
			if path, err := exec.LookPath(program); err == nil {
				all[name] = runtime{Type: shim, Options: runtimeOptions{BinaryName: path, SystemdCgroup: c.Host.Systemd}}
				break
			}
		}
	}
	return all
}

// Check refuses drop-in files and settings that containerd could not start with.
func (c Config) Check() error {
	_, _, err := c.dropIns()
	return err
}

// dropIns returns the user's files, and the snapshotter that they name, if any.
func (c Config) dropIns() (texts [][]byte, snapshotter string, err error) {
	paths, err := dropin.List(c.Dir.ContainerdDropIns(), ".toml")
	if err != nil {
		return nil, "", err
	}
	known := c.runtimes()
	texts, err = dropin.Read(paths, func(text []byte) ([]byte, error) {
		var f file
		if err := toml.Unmarshal(text, &f); err != nil {
			if at, ok := errors.AsType[*toml.DecodeError](err); ok {
				line, _ := at.Position()
				err = fmt.Errorf("line %d: %s", line, strings.TrimPrefix(err.Error(), "toml: "))
			}
			return nil, err
		}
		if f.Plugins.Runtime != nil {
			maps.Copy(known, f.Plugins.Runtime.Containerd.Runtimes)
		}
		if f.Plugins.Images != nil {
			snapshotter = cmp.Or(f.Plugins.Images.Snapshotter, snapshotter)
		}
		switch {
		case f.Version > configVersion:
			return nil, fmt.Errorf("it has version %d, and this containerd reads up to %d", f.Version, configVersion)
		case f.Version == 0:
			// containerd would take it for the first version, whose plugins have other names.
			return fmt.Appendf(nil, "version = %d\n%s", configVersion, text), nil
		}
		return text, nil
	})
	if _, ok := known[c.Options.Default]; err == nil && !ok {
		err = fmt.Errorf("--default-runtime %s is none of this host's runtimes (%s); install it, or define it in a file in %s",
			c.Options.Default, strings.Join(slices.Sorted(maps.Keys(known)), ", "), c.Dir.ContainerdDropIns())
	}
	return texts, snapshotter, err
}

// The files made of registries.yaml outlast a reboot, so that a broken one leaves the last good settings in force.
func (c Config) hostsDir() string { return c.Dir.Agent("etc", "containerd", "certs.d") }
func (c Config) authFile() string { return c.Dir.Agent("etc", "containerd", "registry-auth.toml") }

// SetRegistries replaces the mirrors, credentials and TLS settings.
func (c Config) SetRegistries(r registries.File) error {
	configs := map[string]registryConfig{}
	for name, auth := range r.Credentials() {
		configs[name] = registryConfig{Auth: auth}
	}
	if err := write(c.authFile(), file{Version: configVersion, Plugins: plugins{Images: &imagesPlugin{Registry: registry{Configs: configs}}}}); err != nil {
		return err
	}
	return r.WriteHosts(c.hostsDir())
}

func write(path string, f file) error {
	text, err := toml.Marshal(f)
	if err != nil {
		return err
	}
	return datadir.WriteFile(path, text, 0o600)
}

// Write writes the configuration.
func (c Config) Write(logs *logging.Stream) (Setup, error) {
	texts, snapshotter, err := c.dropIns()
	if err != nil {
		return Setup{}, err
	}
	if auth, err := os.ReadFile(c.authFile()); err == nil {
		texts = append([][]byte{auth}, texts...)
	}
	if snapshotter = cmp.Or(snapshotter, c.Options.Snapshotter); snapshotter == "" {
		snapshotter = "overlayfs"
		if err := overlayutils.Supported(c.Dir.ContainerdRoot()); err != nil {
			snapshotter = "native"
			logs.For("node").Warnf("Each container gets a whole copy of its image, because overlayfs does not work in %s (%v); keep --data-dir on ext4 or XFS to save room", c.Dir, err)
		}
	}
	if err := errors.Join(dropin.Write(dropInDir, ".toml", texts), write(configFile, c.file(snapshotter, logs.IsDebug()))); err != nil {
		return Setup{}, err
	}
	return Setup{Snapshotter: snapshotter, Child: Child(c.Dir, logs)}, nil
}

// Child is containerd with the configuration that was last written.
func Child(dir datadir.Dir, logs *logging.Stream) *supervisor.Child {
	bin := dir.CurrentBin()
	return &supervisor.Child{
		Name: "containerd", Path: filepath.Join(bin, "containerd"),
		Args: []string{"containerd", "--config", configFile, "--address", datadir.ContainerdSocket},
		// The last entry of a name counts. The shims inherit it, and find runc there.
		Env:    slices.Concat([]string{memory.Setting()}, supervisor.ChildEnv(), []string{"PATH=" + bin + ":" + os.Getenv("PATH")}),
		Output: logs.Relay("containerd"), Log: logs.For("supervisor"),
	}
}

func (c Config) file(snapshotter string, verbose bool) file {
	network := cni{BinDirs: []string{c.Dir.CurrentBin(), datadir.SystemCNIBin}, ConfDir: c.Dir.CNIConf()}
	if c.OwnCNI {
		network = cni{BinDirs: []string{datadir.SystemCNIBin, c.Dir.CurrentBin()}, ConfDir: datadir.SystemCNIConf}
	}
	_, noAppArmorParser := exec.LookPath("apparmor_parser")
	f := file{
		Version: configVersion, Root: c.Dir.ContainerdRoot(), State: datadir.ContainerdState, OOMScore: c.Host.OOMScore,
		Imports: []string{dropInDir + "/*.toml"},
		// This one would make /opt/containerd.
		DisabledPlugins: []string{"io.containerd.internal.v1.opt"},
		RequiredPlugins: []string{"io.containerd.cri.v1.images", "io.containerd.cri.v1.runtime", "io.containerd.grpc.v1.cri"},
		Debug:           debug{Level: "error", Format: "json"},
		Plugins: plugins{
			Images: &imagesPlugin{
				Snapshotter: snapshotter, UseLocalImagePull: true, Registry: registry{ConfigPath: c.hostsDir()},
				PinnedImages: pinnedImages{Sandbox: cmp.Or(c.Options.PauseImage, images.Pause)},
			},
			Runtime: &runtimePlugin{
				RestrictOOMScoreAdj: !c.Host.CanLowerOOMScore, DisableHugetlbController: !c.Host.HasController("hugetlb"),
				DisableApparmor: c.Host.InUserNamespace || noAppArmorParser != nil,
				Containerd:      runtimes{Default: c.Options.Default, Runtimes: c.runtimes()}, CNI: network,
			},
		},
	}
	if verbose {
		f.Debug.Level = "info"
	}
	return f
}
