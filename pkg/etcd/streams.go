package etcd

import (
	"net/netip"
	"os"
	"strconv"

	"go.etcd.io/etcd/server/v3/etcdserver/api/rafthttp"
	"golang.org/x/sys/unix"
)

// limitStalledStreams makes the kernel drop a connection to the peer port once what was sent on it
// has gone unacknowledged for etcd's own write timeout.
//
// etcd means to do that itself, but sets its read timeout through a dialer that net/http ignores.
// So its raft streams outlive a partition, and after one of minutes they stay silent for up to two
// more, until TCP's back-off next tries. embed does not expose the listener, so it is found among
// the process's descriptors. Connections that it accepts later inherit the option.
func limitStalledStreams(peer netip.AddrPort) error {
	descriptors, err := os.ReadDir("/proc/self/fd")
	if err != nil {
		return err
	}
	for _, entry := range descriptors {
		fd, _ := strconv.Atoi(entry.Name())
		name, _ := unix.Getsockname(fd)
		if addr, ok := name.(*unix.SockaddrInet4); ok && netip.AddrPortFrom(netip.AddrFrom4(addr.Addr), uint16(addr.Port)) == peer {
			// This fails only for a connection that has just been closed.
			_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_USER_TIMEOUT, int(rafthttp.ConnWriteTimeout.Milliseconds()))
		}
	}
	return nil
}
