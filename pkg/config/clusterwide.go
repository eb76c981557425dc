package config

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// ClusterWide is the settings that the founder fixes for the life of a cluster.
type ClusterWide struct {
	ClusterCIDR       netip.Prefix `json:"clusterCIDR"`
	ServiceCIDR       netip.Prefix `json:"serviceCIDR"`
	ClusterDNS        netip.Addr   `json:"clusterDNS"`
	ClusterDomain     string       `json:"clusterDomain"`
	FlannelBackend    string       `json:"flannelBackend"`
	SecretsEncryption bool         `json:"secretsEncryption"`
	NodePortRange     string       `json:"serviceNodePortRange"`
	// TLSSANs are inherited too, but a server may add its own.
	TLSSANs []string `json:"tlsSANs,omitempty"`
}

// HasFlannel reports whether skerry runs the pod network.
func (c ClusterWide) HasFlannel() bool { return c.FlannelBackend != "none" }

// APIServiceIP is the address of the kubernetes Service.
func (c ClusterWide) APIServiceIP() netip.Addr { return c.ServiceCIDR.Addr().Next() }

func (c ClusterWide) asFlags() []Flag {
	return []Flag{
		{"cluster-cidr", c.ClusterCIDR.String()},
		{"service-cidr", c.ServiceCIDR.String()},
		{"cluster-dns", c.ClusterDNS.String()},
		{"cluster-domain", c.ClusterDomain},
		{"flannel-backend", c.FlannelBackend},
		{"secrets-encryption", strconv.FormatBool(c.SecretsEncryption)},
		{"service-node-port-range", c.NodePortRange},
	}
}

// Wishes is the cluster-wide settings as this host has them, with defaults for those not given.
type Wishes struct {
	ClusterWide
	// given describes, by setting, where the user gave it.
	given map[string]string
}

// CheckAgainst refuses a setting that was given and is not the cluster's.
func (w Wishes) CheckAgainst(cluster ClusterWide) error {
	theirs := cluster.asFlags()
	for i, ours := range w.asFlags() {
		if where, given := w.given[ours.Name]; given && ours.Value != theirs[i].Value {
			return fmt.Errorf("%s is %s here, but the cluster was founded with %s and that cannot change; remove the setting to inherit the cluster's",
				where, ours.Value, theirs[i].Value)
		}
	}
	return nil
}

// CheckForFounding refuses settings that do not fit each other. Only a founder's need to: a joiner
// that gives some of them inherits the rest, not their defaults.
func (w Wishes) CheckForFounding() error {
	switch {
	case w.ClusterCIDR.Overlaps(w.ServiceCIDR):
		return fmt.Errorf("--cluster-cidr %s overlaps --service-cidr %s; choose separate ranges", w.ClusterCIDR, w.ServiceCIDR)
	case !w.ServiceCIDR.Contains(w.ClusterDNS) || w.ClusterDNS.Compare(w.APIServiceIP()) <= 0:
		return fmt.Errorf("--cluster-dns %s is not a free address in --service-cidr %s; choose one after %s", w.ClusterDNS, w.ServiceCIDR, w.APIServiceIP())
	}
	return nil
}

func (r *reader) wishes() Wishes {
	w := Wishes{given: map[string]string{}, ClusterWide: ClusterWide{
		// The controller manager cuts the pod range into at most 2^16 blocks of /24.
		ClusterCIDR:       one(r, "cluster-cidr", rangeOfSize(8, 24)),
		ServiceCIDR:       one(r, "service-cidr", rangeOfSize(12, 28)),
		ClusterDNS:        one(r, "cluster-dns", parseHostIPv4),
		ClusterDomain:     one(r, "cluster-domain", parseDNSName),
		FlannelBackend:    one(r, "flannel-backend", oneOf[string]("vxlan", "host-gw", "none")),
		SecretsEncryption: one(r, "secrets-encryption", ParseSwitch),
		NodePortRange:     one(r, "service-node-port-range", parsePortRange),
		TLSSANs:           all(r, "tls-san", parseSAN),
	}}
	if !w.ClusterDNS.IsValid() {
		w.ClusterDNS = w.ServiceCIDR.Addr()
		for range 10 {
			w.ClusterDNS = w.ClusterDNS.Next()
		}
	}
	for _, f := range w.asFlags() {
		if r.values.IsSet(f.Name) {
			w.given[f.Name] = r.name(f.Name)
		}
	}
	return w
}

func rangeOfSize(widest, narrowest int) func(string) (netip.Prefix, error) {
	return func(s string) (netip.Prefix, error) {
		p, err := parseRange(s)
		if err == nil && (p.Bits() < widest || p.Bits() > narrowest) {
			return netip.Prefix{}, fmt.Errorf("%s has the wrong size; give a range from /%d to /%d", s, widest, narrowest)
		}
		return p, err
	}
}

func parsePortRange(s string) (string, error) {
	from, to, _ := strings.Cut(s, "-")
	first, errFirst := parsePort(strings.TrimSpace(from))
	last, errLast := parsePort(strings.TrimSpace(to))
	if errFirst != nil || errLast != nil || first > last {
		return "", fmt.Errorf("%q is not a range of ports; give one, such as 30000-32767", s)
	}
	return fmt.Sprintf("%d-%d", first, last), nil
}
