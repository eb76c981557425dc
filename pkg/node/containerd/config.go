package containerd

import "skerry/pkg/node/registries"

// The part of containerd's configuration file that skerry sets.

const configVersion = 4

type file struct {
	Version         int      `toml:"version"`
	Root            string   `toml:"root,omitempty"`
	State           string   `toml:"state,omitempty"`
	OOMScore        int      `toml:"oom_score,omitempty"`
	Imports         []string `toml:"imports,omitempty"`
	DisabledPlugins []string `toml:"disabled_plugins,omitempty"`
	// RequiredPlugins makes a bad setting end containerd with its cause, not leave it running without CRI.
	RequiredPlugins []string `toml:"required_plugins,omitempty"`
	Debug           debug    `toml:"debug,omitempty"`
	Plugins         plugins  `toml:"plugins"`
}

type debug struct {
	Level  string `toml:"level"`
	Format string `toml:"format"`
}

type plugins struct {
	Images  *imagesPlugin  `toml:"io.containerd.cri.v1.images,omitempty"`
	Runtime *runtimePlugin `toml:"io.containerd.cri.v1.runtime,omitempty"`
}

type imagesPlugin struct {
	Snapshotter string `toml:"snapshotter,omitempty"`
	// The transfer service knows neither the credentials nor any snapshotter but the default.
	UseLocalImagePull bool         `toml:"use_local_image_pull,omitempty"`
	PinnedImages      pinnedImages `toml:"pinned_images,omitempty"`
	Registry          registry     `toml:"registry"`
}

type pinnedImages struct {
	Sandbox string `toml:"sandbox"`
}

type registry struct {
	ConfigPath string                    `toml:"config_path,omitempty"`
	Configs    map[string]registryConfig `toml:"configs,omitempty"`
}

type registryConfig struct {
	Auth registries.Auth `toml:"auth"`
}

type runtimePlugin struct {
	RestrictOOMScoreAdj      bool     `toml:"restrict_oom_score_adj"`
	DisableHugetlbController bool     `toml:"disable_hugetlb_controller"`
	DisableApparmor          bool     `toml:"disable_apparmor"`
	Containerd               runtimes `toml:"containerd"`
	CNI                      cni      `toml:"cni"`
}

type runtimes struct {
	Default  string             `toml:"default_runtime_name"`
	Runtimes map[string]runtime `toml:"runtimes"`
}

type runtime struct {
	Type    string         `toml:"runtime_type"`
	Options runtimeOptions `toml:"options"`
}

type runtimeOptions struct {
	BinaryName    string `toml:"BinaryName,omitempty"`
	SystemdCgroup bool   `toml:"SystemdCgroup"`
}

type cni struct {
	BinDirs []string `toml:"bin_dirs"`
	ConfDir string   `toml:"conf_dir"`
}
