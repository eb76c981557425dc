package config

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// The built-in parts that can be turned off.
const (
	CoreDNS   = "coredns"
	KubeProxy = "kube-proxy"
)

// Disabled is the names of the built-in parts and the manifests that are turned off, in order.
type Disabled []string

// Has reports whether the name is turned off.
func (d Disabled) Has(name string) bool { return slices.Contains(d, name) }

// With returns the names that are in either.
func (d Disabled) With(other Disabled) Disabled {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(d, other))))
}

func (r *reader) disabled() Disabled {
	d := Disabled(all(r, "disable", AddonName))
	if one(r, "disable-kube-proxy", ParseSwitch) {
		d = append(d, KubeProxy)
	}
	return d.With(nil)
}

func (r *reader) disabledWarnings(d Disabled) []string {
	var out []string
	for _, name := range []string{"traefik", "servicelb", "local-storage", "metrics-server", "runtimes"} {
		if d.Has(name) {
			out = append(out, fmt.Sprintf("%s changes nothing for %s, unless a manifest has that name: skerry does not have this add-on", r.name("disable"), name))
		}
	}
	return out
}

var (
	manifestExtension = regexp.MustCompile(`\.(yaml|yml|json)$`)
	notInName         = regexp.MustCompile(`[^a-z0-9]+`)
)

// AddonName is the name by which a manifest's path is known to --disable, and of its Addon.
func AddonName(path string) (string, error) {
	name := strings.Trim(notInName.ReplaceAllString(manifestExtension.ReplaceAllString(strings.ToLower(path), ""), "-"), "-")
	if name == "" || len(name) > 200 {
		return "", fmt.Errorf("%q cannot name a manifest; use up to 200 letters, digits and hyphens", path)
	}
	return name, nil
}
