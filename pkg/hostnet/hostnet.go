// Package hostnet finds this host's address, and checks that ports are free.
package hostnet

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	utilnet "k8s.io/apimachinery/pkg/util/net"

	"skerry/pkg/config"
	"skerry/pkg/datadir"
)

// Addresses is where a server listens and is reached.
type Addresses struct {
	// Node is the address of etcd's peer port.
	Node netip.Addr
	// Listen is the API's listening address, in the form that net.Listen takes.
	Listen string
	// Local reaches the API from this host, and Peer from the other servers.
	Local, Peer netip.AddrPort
	// Advertise is the endpoint of the kubernetes Service.
	Advertise netip.Addr
}

// Resolve fills in the addresses that the settings leave open.
func Resolve(cfg config.Server) (Addresses, error) {
	previous, err := cfg.DataDir.ReadLocal()
	if datadir.IsNewerFormat(err) {
		return Addresses{}, err
	}
	loopback := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	node := first(cfg.Node.IP, cfg.API.Bind)
	if !node.IsValid() && previous != nil && !previous.NodeIP.IsLoopback() && isOwn(previous.NodeIP) {
		// A new address, such as a virtual IP, must not move a server that still has its old one.
		node = previous.NodeIP
	}
	if !node.IsValid() {
		// A host with no network at all still gets a cluster of its own.
		node = first(routedAddress(), anyAddress(), loopback)
	}
	port := cfg.API.Port
	a := Addresses{
		Node:      node,
		Listen:    fmt.Sprintf(":%d", port),
		Local:     netip.AddrPortFrom(first(cfg.API.Bind, loopback), port),
		Peer:      netip.AddrPortFrom(first(cfg.API.Bind, node), port),
		Advertise: first(cfg.API.Advertise, cfg.API.Bind, node),
	}
	if cfg.API.Bind.IsValid() {
		a.Listen = a.Local.String()
	}
	return a, nil
}

func first(addrs ...netip.Addr) netip.Addr {
	for _, a := range addrs {
		if a.IsValid() {
			return a
		}
	}
	return netip.Addr{}
}

func routedAddress() netip.Addr {
	ip, _ := utilnet.ChooseHostInterface()
	addr, _ := netip.AddrFromSlice(ip.To4())
	return addr
}

// anyAddress is for a network with no default route.
func anyAddress() netip.Addr {
	interfaces, _ := net.Interfaces()
	for _, i := range interfaces {
		addrs, _ := i.Addrs()
		for _, a := range addrs {
			p, err := netip.ParsePrefix(a.String())
			if err == nil && i.Flags&net.FlagRunning != 0 && p.Addr().Is4() && p.Addr().IsGlobalUnicast() {
				return p.Addr()
			}
		}
	}
	return netip.Addr{}
}

func isOwn(ip netip.Addr) bool {
	addrs, _ := net.InterfaceAddrs()
	for _, a := range addrs {
		if p, err := netip.ParsePrefix(a.String()); err == nil && p.Addr() == ip {
			return true
		}
	}
	return false
}

// CheckFree refuses an address that cannot be listened on, and names the flags that choose it.
func CheckFree(addr, portFlag, addressFlag string) error {
	listener, err := net.Listen("tcp", addr)
	switch {
	case err == nil:
		return listener.Close()
	case errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("the port %s is already in use; stop what is using it, perhaps another skerry, or choose another %s", addr, portFlag)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return fmt.Errorf("this host does not have the address of %s; give one of its own as %s", addr, addressFlag)
	default:
		return fmt.Errorf("%w; choose another %s", err, portFlag)
	}
}
