// Package resolvconf finds the name servers that resolve pods' outside names.
package resolvconf

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"skerry/pkg/textfile"
)

const (
	hostFile = "/etc/resolv.conf"
	// behindStub is where systemd-resolved lists the servers that its loopback stub asks.
	behindStub = "/run/systemd/resolve/resolv.conf"
)

// File is a resolv.conf.
type File struct {
	Servers []netip.Addr
	// rest is its search, domain and options lines.
	rest string
}

// Parse skips what it does not understand, as resolvers do.
func Parse(text string) File {
	var f File
	for line := range strings.Lines(text) {
		if at := strings.IndexAny(line, "#;"); at >= 0 {
			line = line[:at]
		}
		switch fields := strings.Fields(line); {
		case len(fields) < 2:
		case fields[0] == "nameserver":
			if ip, err := netip.ParseAddr(fields[1]); err == nil {
				f.Servers = append(f.Servers, ip)
			}
		case slices.Contains([]string{"search", "domain", "options"}, fields[0]):
			f.rest += strings.Join(fields, " ") + "\n"
		}
	}
	return f
}

// Check refuses a file that the user named and that gives no server.
func Check(path string) error {
	if path == "" {
		return nil
	}
	text, err := textfile.Read(path)
	if err != nil {
		return fmt.Errorf("--resolv-conf: %w", err)
	}
	if len(Parse(string(text)).Servers) == 0 {
		return fmt.Errorf("--resolv-conf: %s names no server; add a line such as `nameserver 192.168.1.1`", path)
	}
	return nil
}

// read takes a file that cannot be read for an empty one, as resolvers do.
func read(path string) File {
	text, _ := textfile.Read(path)
	return Parse(string(text))
}

// Source is where the servers come from.
type Source struct {
	// Path is empty for the host's own.
	Path       string
	ClusterDNS netip.Addr
}

// Upstreams are for the cluster's DNS. It runs on the host, so a loopback stub serves it well. Only
// its own address would make a loop.
func (s Source) Upstreams() []netip.Addr {
	return slices.DeleteFunc(read(cmp.Or(s.Path, hostFile)).Servers, func(ip netip.Addr) bool { return ip == s.ClusterDNS || ip.IsUnspecified() })
}

// ForPods is the resolv.conf of pods that do not use the cluster's DNS, and whether it names a server.
// In a pod, a loopback stub would be the pod itself. builtinDNS says that the cluster's DNS can
// stand in for such a stub: a DNS pod would be told to ask itself.
func (s Source) ForPods(builtinDNS bool) (text string, usable bool) {
	f := read(cmp.Or(s.Path, hostFile))
	servers := s.reachable(f)
	if len(servers) == 0 && s.Path == "" {
		servers = s.reachable(read(behindStub))
	}
	if len(servers) == 0 && builtinDNS {
		servers = []netip.Addr{s.ClusterDNS}
	}
	// Resolvers read three, and the kubelet complains of more.
	for _, ip := range servers[:min(len(servers), 3)] {
		text += "nameserver " + ip.String() + "\n"
	}
	return text + f.rest, len(servers) > 0
}

func (s Source) reachable(f File) []netip.Addr {
	return slices.DeleteFunc(f.Servers, func(ip netip.Addr) bool {
		return !ip.Is4() || ip.IsLoopback() || ip.IsUnspecified() || ip == s.ClusterDNS
	})
}
