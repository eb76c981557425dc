package host

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"strings"
	"syscall"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/hostnet"
)

func checkAddress(p Plan) Finding {
	const name = "address"
	iface := hostnet.InterfaceOf(p.IP)
	switch {
	case p.IP.IsLoopback():
		return Finding{name, Failed, "a node needs an address other than loopback", "connect the host to a network, or give one of its addresses as --node-ip, and start skerry again"}
	case iface == nil:
		return Finding{name, Failed, fmt.Sprintf("this host does not have the address %s", p.IP), "give one of its own as --node-ip"}
	}
	if wanted := p.Node.FlannelIface; wanted != "" {
		if i, err := net.InterfaceByName(wanted); err != nil || !hostnet.AddressOf(*i).IsValid() {
			return Finding{name, Failed, fmt.Sprintf("this host has no interface %q with an IPv4 address", wanted), "correct --flannel-iface; `ip -4 address` lists them"}
		}
	}
	if !hostnet.HasDefaultRoute() {
		return Finding{name, Warning, "this host has no default route, so its own programs and host-network pods cannot reach Services",
			fmt.Sprintf("run `ip route add default dev %s metric 9999`", iface.Name)}
	}
	return Finding{name, OK, fmt.Sprintf("%s, on %s", p.IP, iface.Name), ""}
}

// Port is one that the node listens on.
type Port struct {
	Network, Address string
	// User is what listens there.
	User string
	// Shared says that skerry's own earlier process may still hold it, with SO_REUSEPORT.
	Shared bool
	// Flag moves it, if one does.
	Flag string
}

func checkPorts(p Plan) Finding {
	for _, port := range p.Ports {
		if err := port.try(); err != nil {
			_, number, _ := net.SplitHostPort(port.Address)
			remedy := fmt.Sprintf("stop what has it, perhaps another Kubernetes (`ss -lnp 'sport = :%s'` shows it)", number)
			if port.Flag != "" {
				remedy += ", or move it with " + port.Flag
			}
			return Finding{"ports", Failed, fmt.Sprintf("%s port %s, for %s, is in use", strings.ToUpper(port.Network), number, port.User), remedy}
		}
	}
	if len(p.Ports) == 0 {
		return Finding{"ports", OK, "the running skerry has them", ""}
	}
	return Finding{"ports", OK, "they are free", ""}
}

// try fails only for a port that is in use. A missing address is another check's business.
func (p Port) try() error {
	var cfg net.ListenConfig
	if p.Shared {
		cfg.Control = func(_, _ string, conn syscall.RawConn) error {
			return conn.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
		}
	}
	var socket io.Closer
	var err error
	if p.Network == "udp" {
		socket, err = cfg.ListenPacket(context.Background(), p.Network, p.Address)
	} else {
		socket, err = cfg.Listen(context.Background(), p.Network, p.Address)
	}
	if err == nil {
		return socket.Close()
	}
	if errors.Is(err, syscall.EADDRINUSE) {
		return err
	}
	return nil
}

// CheckRanges refuses pod and Service ranges that would hide one of this host's networks.
func CheckRanges(dir datadir.Dir, settings config.ClusterWide) error {
	return Findings{checkRanges(Plan{Dir: dir, Settings: &settings, First: true})}.Err()
}

// networksOf lists those that an interface is on, and those that it has a route to within the range.
// A wider route is a way to many networks, as the default one is.
func networksOf(p Plan, i net.Interface, within netip.Prefix) []netip.Prefix {
	networks := hostnet.Prefixes(i)
	if datadir.Exists(p.Dir.LocalNode()) {
		// The pod network has routes of its own by now.
		return networks
	}
	routes, _ := netlink.RouteListFiltered(netlink.FAMILY_V4, &netlink.Route{LinkIndex: i.Index}, netlink.RT_FILTER_OIF)
	for _, r := range routes {
		if to, err := netip.ParsePrefix(r.Dst.String()); err == nil && to.Bits() >= within.Bits() {
			networks = append(networks, to)
		}
	}
	return networks
}

func checkRanges(p Plan) Finding {
	interfaces, _ := net.Interfaces()
	for _, i := range interfaces {
		for _, r := range []struct {
			what, flag string
			netip.Prefix
		}{{"pod", "--cluster-cidr", p.Settings.ClusterCIDR}, {"Service", "--service-cidr", p.Settings.ServiceCIDR}} {
			for _, network := range networksOf(p, i, r.Prefix) {
				if r.Overlaps(network) && !hostnet.IsPodInterface(i.Name) {
					return Finding{"ranges", p.failedAtFirst(), fmt.Sprintf("the %s range %s overlaps this host's network %s on %s", r.what, r.Prefix, network.Masked(), i.Name),
						fmt.Sprintf("found the cluster with another %s, or renumber that network, or remove a route to it that is left over", r.flag)}
				}
			}
		}
	}
	return Finding{"ranges", OK, fmt.Sprintf("%s and %s overlap none of this host's networks", p.Settings.ClusterCIDR, p.Settings.ServiceCIDR), ""}
}

// checkFirewall takes a rule that names the pod range as a sign that the remedy has been applied.
func checkFirewall(s config.ClusterWide) Finding {
	const name = "firewall"
	pods := s.ClusterCIDR.String()
	switch {
	case strings.Contains(read("/etc/ufw/ufw.conf"), "ENABLED=yes") && !strings.Contains(read("/etc/ufw/user.rules"), pods):
		return Finding{name, Warning, "ufw is on, and will block pods and the other nodes", fmt.Sprintf("run `ufw allow from %[1]s && ufw route allow from %[1]s && ufw route allow to %[1]s`, "+
			"and `ufw allow from NETWORK` for the network of the cluster's hosts", pods)}
	case runsFirewalld() && !strings.Contains(read("/etc/firewalld/zones/trusted.xml"), pods):
		return Finding{name, Warning, "firewalld is on, and will block pods and the other nodes", fmt.Sprintf("run `firewall-cmd --permanent --zone=trusted --add-source=%s --add-source=%s "+
			"--add-source=NETWORK && firewall-cmd --reload`, with the network of the cluster's hosts", pods, s.ServiceCIDR)}
	}
	return Finding{name, OK, "neither ufw nor firewalld is in the way", ""}
}

func runsFirewalld() bool {
	return datadir.Exists("/run/firewalld.pid") || datadir.Exists("/run/systemd/units/invocation:firewalld.service")
}
