package registries

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/pelletier/go-toml/v2"

	"skerry/pkg/datadir"
)

// Docker Hub's images are named for one host and served by another.
const (
	dockerHub     = "docker.io"
	dockerHubHost = "registry-1.docker.io"
)

// hostTable is one server in containerd's hosts.toml.
type hostTable struct {
	Capabilities []string    `toml:"capabilities,omitempty"`
	OverridePath bool        `toml:"override_path,omitempty"`
	CA           string      `toml:"ca,omitempty"`
	Client       [][2]string `toml:"client,omitempty"`
	SkipVerify   bool        `toml:"skip_verify,omitempty"`
}

func (f File) table(host string) hostTable {
	t, ok := f.TLS[host]
	if !ok {
		t = f.TLS[Any]
	}
	table := hostTable{CA: t.CAFile, SkipVerify: t.SkipVerify}
	if t.CertFile != "" {
		table.Client = [][2]string{{t.CertFile, t.KeyFile}}
	}
	return table
}

// hostsFile lists the mirrors in order. containerd tries the registry itself after them.
func (f File) hostsFile(registry string) ([]byte, error) {
	text, err := toml.Marshal(f.table(registry))
	if err != nil {
		return nil, err
	}
	endpoints, ok := f.Mirrors[registry]
	if !ok {
		endpoints = f.Mirrors[Any]
	}
	// containerd refuses a file that has no such table.
	text = append(text, "[host]\n"...)
	for _, endpoint := range endpoints {
		table := f.table(endpoint.Host)
		if endpoint.Scheme == "http" {
			table = hostTable{}
		}
		table.Capabilities, table.OverridePath = []string{"pull", "resolve"}, true
		body, err := toml.Marshal(table)
		if err != nil {
			return nil, err
		}
		// A URL's own escaping leaves nothing that Go and TOML quote differently.
		text = fmt.Appendf(text, "[host.%q]\n%s", endpoint.String(), body)
	}
	return text, nil
}

// WriteHosts makes dir what containerd takes as its registry config_path.
func (f File) WriteHosts(dir string) error {
	wanted := map[string]bool{}
	for _, registry := range slices.Concat(slices.Collect(maps.Keys(f.Mirrors)), slices.Collect(maps.Keys(f.TLS))) {
		text, err := f.hostsFile(registry)
		if err != nil {
			return err
		}
		if registry == Any {
			registry = "_default"
		}
		wanted[filepath.Join(dir, registry)] = true
		if err := datadir.WriteFile(filepath.Join(dir, registry, "hosts.toml"), text, 0o600); err != nil {
			return err
		}
	}
	entries, _ := os.ReadDir(dir) // with no registries there may be no directory
	for _, e := range entries {
		if path := filepath.Join(dir, e.Name()); !wanted[path] {
			if err := datadir.Remove(path); err != nil {
				return err
			}
		}
	}
	return nil
}

// Credentials returns Auth by the hosts that containerd connects to.
func (f File) Credentials() map[string]Auth {
	all := maps.Clone(f.Auth)
	for _, alias := range []string{dockerHub, "index." + dockerHub} {
		if _, own := all[dockerHubHost]; !own && all[alias] != (Auth{}) {
			all[dockerHubHost] = all[alias]
		}
	}
	return all
}
