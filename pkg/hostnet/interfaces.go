package hostnet

import (
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strings"

	utilnet "k8s.io/apimachinery/pkg/util/net"
)

// Prefixes lists an interface's IPv4 addresses, each with the length of its network.
func Prefixes(i net.Interface) []netip.Prefix {
	var out []netip.Prefix
	addrs, _ := i.Addrs()
	for _, a := range addrs {
		if p, err := netip.ParsePrefix(a.String()); err == nil && p.Addr().Is4() {
			out = append(out, p)
		}
	}
	return out
}

// AddressOf returns an interface's own IPv4 address, if it has one. An address with no network
// around it comes last, since that is how a virtual IP is added.
func AddressOf(i net.Interface) netip.Addr {
	var alone netip.Addr
	for _, p := range Prefixes(i) {
		switch {
		case !p.Addr().IsGlobalUnicast():
		case !p.IsSingleIP():
			return p.Addr()
		case !alone.IsValid():
			alone = p.Addr()
		}
	}
	return alone
}

// OwnAddresses lists this host's addresses.
func OwnAddresses() []netip.Addr {
	var own []netip.Addr
	addrs, _ := net.InterfaceAddrs()
	for _, a := range addrs {
		if p, err := netip.ParsePrefix(a.String()); err == nil {
			own = append(own, p.Addr())
		}
	}
	return own
}

// InterfaceOf returns the interface that has the address, or nil.
func InterfaceOf(ip netip.Addr) *net.Interface {
	interfaces, _ := net.Interfaces()
	for _, i := range interfaces {
		if slices.ContainsFunc(Prefixes(i), func(p netip.Prefix) bool { return p.Addr() == ip }) {
			return &i
		}
	}
	return nil
}

var podInterface = regexp.MustCompile(`^(cni\d|flannel\.|veth|cali|tunl\d|vxlan\.calico|cilium_|lxc[0-9a-f_]|kube-|nodelocaldns|antrea-|ovn)`)

// IsPodInterface reports whether the name is one that the common pod networks give their interfaces.
func IsPodInterface(name string) bool { return podInterface.MatchString(name) }

// HasDefaultRoute reports whether the host has one for IPv4.
func HasDefaultRoute() bool {
	table, _ := os.ReadFile("/proc/self/net/route") // without it, there is none
	for line := range strings.Lines(string(table)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[1] == "00000000" {
			return true
		}
	}
	return false
}

func routedAddress() netip.Addr {
	ip, _ := utilnet.ChooseHostInterface()
	addr, _ := netip.AddrFromSlice(ip.To4())
	if i := InterfaceOf(addr); i != nil && slices.Contains(Prefixes(*i), netip.PrefixFrom(addr, addr.BitLen())) {
		return AddressOf(*i)
	}
	return addr
}

// anyAddress is for a network with no default route.
func anyAddress() netip.Addr {
	interfaces, _ := net.Interfaces()
	for _, i := range interfaces {
		if addr := AddressOf(i); addr.IsValid() && i.Flags&net.FlagRunning != 0 && !IsPodInterface(i.Name) {
			return addr
		}
	}
	return netip.Addr{}
}
