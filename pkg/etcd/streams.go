package etcd

import (
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	stallLimit = 7 * time.Second
	sweepEvery = 3 * time.Second
)

// limitStalls has the kernel drop a connection between members once what was sent on it has gone
// unacknowledged for stallLimit. It runs until the member stops.
//
// etcd means to time its streams out, but sets that through a dialer which net/http ignores. So its
// connections outlive a partition, and after one of minutes they stay silent for up to two more,
// until TCP's back-off next tries. embed exposes neither its dialer nor its listener, so the
// sockets are found among the process's descriptors.
func (m *Member) limitStalls(self netip.AddrPort) {
	tick := time.NewTicker(sweepEvery)
	defer tick.Stop()
	for {
		select {
		case <-m.server.StoppingNotify():
			return
		case <-tick.C:
		}
		ports := []netip.AddrPort{self}
		for _, p := range m.Peers() {
			if addr, err := netip.ParseAddrPort(strings.TrimPrefix(p.URL, "https://")); err == nil && p.ID != m.ID() {
				ports = append(ports, addr)
			}
		}
		if len(ports) > 1 {
			limitSockets(ports)
		}
	}
}

// limitSockets sets the limit on every socket that has one of the ports at either end. A socket may
// close at any moment, so errors mean nothing.
func limitSockets(ports []netip.AddrPort) {
	isPeerPort := func(name unix.Sockaddr, _ error) bool {
		addr, ok := name.(*unix.SockaddrInet4)
		return ok && slices.Contains(ports, netip.AddrPortFrom(netip.AddrFrom4(addr.Addr), uint16(addr.Port)))
	}
	descriptors, _ := os.ReadDir("/proc/self/fd")
	for _, entry := range descriptors {
		if fd, _ := strconv.Atoi(entry.Name()); isPeerPort(unix.Getsockname(fd)) || isPeerPort(unix.Getpeername(fd)) {
			_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(stallLimit.Milliseconds()))
		}
	}
}
