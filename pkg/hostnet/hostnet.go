// Package hostnet finds this host's address, and checks that ports are free.
package hostnet

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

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
	var before netip.Addr
	if previous != nil {
		before = previous.NodeIP
	}
	node, loopback := NodeIP(first(cfg.Node.IP, cfg.API.Bind), before, cfg.Node.FlannelIface), Loopback()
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

// Loopback is 127.0.0.1.
func Loopback() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

// NodeIP chooses this host's address: the given one, the one that it had before, that of the named
// interface, or that of the default route. Each argument may be empty.
func NodeIP(given, before netip.Addr, iface string) netip.Addr {
	switch {
	case given.IsValid():
		return given
	case !before.IsLoopback() && InterfaceOf(before) != nil:
		// A new address, such as a virtual IP, must not move a host that still has its old one.
		return before
	}
	var named netip.Addr
	if i, err := net.InterfaceByName(iface); err == nil {
		named = AddressOf(*i)
	}
	// A host with no network at all still gets a cluster of its own.
	return first(named, routedAddress(), anyAddress(), Loopback())
}

// bootPatience covers a DHCP server that starts after the same power cut.
const bootPatience = 30 * time.Second

// AwaitNetwork gives the address that the host had before time to come back, while there is no
// default route. Otherwise a start early in the boot would move it to a bridge or a VPN for good.
func AwaitNetwork(ctx context.Context, dir datadir.Dir, say func(string)) {
	var before netip.Addr
	if server, _ := dir.ReadLocal(); server != nil {
		before = server.NodeIP
	} else if node, _ := dir.ReadLocalNode(); node != nil {
		before = node.IP
	}
	_ = wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, bootPatience, true, func(context.Context) (bool, error) {
		up := !before.IsValid() || before.IsLoopback() || InterfaceOf(before) != nil || HasDefaultRoute()
		if !up {
			say(fmt.Sprintf("Waiting up to %s for the network, or for this host's address %s", bootPatience, before))
		}
		return up, nil
	}) // after that, the host starts with what it has
}

func first(addrs ...netip.Addr) netip.Addr {
	for _, a := range addrs {
		if a.IsValid() {
			return a
		}
	}
	return netip.Addr{}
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
