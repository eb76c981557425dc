package config

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/netip"
	"net/url"
	"os"
	"os/user"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
)

// reader parses values into their types, and keeps the first error.
type reader struct {
	values Values
	err    error
}

func (r *reader) failf(format string, args ...any) {
	if r.err == nil {
		r.err = fmt.Errorf(format, args...)
	}
}

// name describes a setting the way that the user wrote it.
func (r *reader) name(setting string) string { return r.values.one(setting).Source.describe(setting) }

func all[T any](r *reader, name string, parse func(string) (T, error)) []T {
	var out []T
	for _, item := range r.values.Get(name) {
		v, err := parse(item.Text)
		if err != nil {
			r.failf("%s: %w", item.Source.describe(name), err)
			continue
		}
		out = append(out, v)
	}
	return out
}

func one[T any](r *reader, name string, parse func(string) (T, error)) (value T) {
	if values := all(r, name, parse); len(values) > 0 {
		return values[0]
	}
	return value
}

// ParseSwitch takes the usual spellings of true and false.
func ParseSwitch(s string) (bool, error) {
	switch strings.ToLower(s) {
	case "true", "t", "yes", "y", "on", "1":
		return true, nil
	case "false", "f", "no", "n", "off", "0":
		return false, nil
	}
	return false, fmt.Errorf("%q is neither true nor false", s)
}

func oneOf[T ~string](choices ...string) func(string) (T, error) {
	return func(s string) (T, error) {
		if lower := strings.ToLower(s); slices.Contains(choices, lower) {
			return T(lower), nil
		}
		return "", fmt.Errorf("%q is not supported; use one of %s", s, strings.Join(choices, ", "))
	}
}

func parsePort(s string) (uint16, error) {
	n, err := strconv.ParseUint(s, 10, 16)
	if err != nil || n == 0 {
		return 0, fmt.Errorf("%q is not a port; give a number from 1 to 65535", s)
	}
	return uint16(n), nil
}

func parseIP(s string) (netip.Addr, error) {
	ip, err := netip.ParseAddr(s)
	if err != nil || ip.Zone() != "" || ip.IsMulticast() {
		return netip.Addr{}, fmt.Errorf("%q is not an IP address; give one, such as 192.168.1.10", s)
	}
	return ip.Unmap(), nil
}

func parseHostIPv4(s string) (netip.Addr, error) {
	ip, err := parseIP(s)
	switch {
	case strings.Contains(s, ",") || err == nil && ip.Is6():
		return netip.Addr{}, fmt.Errorf("%q: IPv6 and dual-stack clusters are not supported; give one IPv4 address", s)
	case err == nil && ip.IsUnspecified():
		return netip.Addr{}, fmt.Errorf("%s is not an address that others can reach; give one address", s)
	}
	return ip, err
}

func parseRange(s string) (netip.Prefix, error) {
	p, err := netip.ParsePrefix(s)
	switch {
	case strings.Contains(s, ",") || err == nil && !p.Addr().Is4():
		return netip.Prefix{}, fmt.Errorf("%q: IPv6 and dual-stack clusters are not supported; give one IPv4 range", s)
	case err != nil:
		return netip.Prefix{}, fmt.Errorf("%q is not an address range; give one, such as 10.42.0.0/16", s)
	case p != p.Masked():
		return netip.Prefix{}, fmt.Errorf("%s does not start at the range's first address; did you mean %s?", s, p.Masked())
	}
	return p, nil
}

func parseDNSName(s string) (string, error) {
	name := strings.TrimSuffix(strings.ToLower(s), ".")
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return "", fmt.Errorf("%q is not a DNS name; use letters, digits, hyphens and dots", s)
	}
	return name, nil
}

func parseSAN(s string) (string, error) {
	if ip, err := parseIP(s); err == nil {
		return ip.String(), nil
	}
	rest, wildcard := strings.CutPrefix(s, "*.")
	name, err := parseDNSName(rest)
	if err != nil {
		return "", fmt.Errorf("%q is neither a host name nor an IP address; give it without a scheme or port", s)
	}
	if wildcard {
		name = "*." + name
	}
	return name, nil
}

// parsePath makes a path absolute. It expands ~, which no shell has seen in a file or after an =.
func parsePath(s string) (string, error) {
	if s == "~" || strings.HasPrefix(s, "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			return "", fmt.Errorf("cannot expand ~: %w; give the whole path", err)
		}
		s = home + s[1:]
	}
	return filepath.Abs(s)
}

func parseMode(s string) (fs.FileMode, error) {
	n, err := strconv.ParseUint(strings.TrimPrefix(s, "0o"), 8, 32)
	if err != nil || n > 0o777 || n&0o400 == 0 {
		return 0, fmt.Errorf("%q is not a file mode that its owner can read; give it in octal, such as 0640", s)
	}
	return fs.FileMode(n), nil
}

func parseGroup(s string) (*int, error) {
	if g, err := user.LookupGroup(s); err == nil {
		s = g.Gid
	}
	gid, err := strconv.Atoi(s)
	if err != nil || gid < 0 {
		return nil, fmt.Errorf("this host has no group %q; create it, or give a number", s)
	}
	return &gid, nil
}

var snapshotName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]{0,99}$`)

func parseSnapshotName(s string) (string, error) {
	if !snapshotName.MatchString(s) {
		return "", fmt.Errorf("%q cannot start a file name; use up to 100 letters, digits, dots, hyphens and underscores", s)
	}
	return s, nil
}

// parseBaseURL accepts scheme://host[:port]. It never quotes a URL that could hold a password.
func parseBaseURL(s, defaultPort string, schemes ...string) (string, error) {
	if strings.Contains(s, "@") {
		return "", errors.New("the URL holds a user name or password; remove it")
	}
	u, err := url.Parse(s)
	if err != nil || !slices.Contains(schemes, u.Scheme) || u.Hostname() == "" || strings.Trim(u.Path, "/") != "" || u.RawQuery != "" || u.Fragment != "" {
		if strings.HasPrefix(s, "K10") {
			s = "the token"
		}
		return "", fmt.Errorf("%q is not of the form https://HOST:PORT", s)
	}
	port := defaultPort
	if u.Port() != "" {
		if _, err := parsePort(u.Port()); err != nil {
			return "", err
		}
		port = u.Port()
	}
	return u.Scheme + "://" + net.JoinHostPort(u.Hostname(), port), nil
}

// ParseServerURL accepts the address of a server's API.
func ParseServerURL(s string) (string, error) { return parseBaseURL(s, "443", "https") }

func parseDatastoreURL(s string) (string, error) {
	scheme, _, _ := strings.Cut(strings.ToLower(s), ":")
	if slices.Contains([]string{"mysql", "postgres", "postgresql", "sqlite", "nats", "jetstream"}, scheme) {
		return "", fmt.Errorf("a %s datastore is not supported; give an etcd's https:// URL, or remove the setting to use the built-in etcd", scheme)
	}
	return parseBaseURL(s, "2379", "https", "http")
}
