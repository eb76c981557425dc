package testbed

import (
	"context"
	"fmt"
	"net"
	"os"
	"regexp"
)

// Dial connects from the host, so its firewall and its loopback ports apply.
func (h *Host) Dial(ctx context.Context, network, addr string) (conn net.Conn, err error) {
	dial := func() error {
		conn, err = (&net.Dialer{}).DialContext(ctx, network, addr)
		return err
	}
	if h.ns == nil {
		err = dial()
	} else {
		err = h.ns.enter([]string{"net"}, dial)
	}
	return conn, err
}

// Listen opens a port on the host, for a server that the test runs itself.
func (h *Host) Listen(port uint16) (listener net.Listener) {
	h.t.Helper()
	listen := func() (err error) {
		listener, err = net.Listen("tcp", fmt.Sprint(h.IP, ":", port))
		return err
	}
	if h.ns == nil {
		must(h.t, listen())
	} else {
		must(h.t, h.ns.enter([]string{"net"}, listen))
	}
	h.t.Cleanup(func() { _ = listener.Close() })
	return listener
}

// Partition silently drops all traffic between the host and the rest of the network.
func (h *Host) Partition() {
	h.t.Helper()
	h.firewall(`nft add rule ip testbed in iifname eth0 drop; nft add rule ip testbed out oifname eth0 drop`)
}

// BlockPort silently drops what other hosts send to one of the host's ports.
func (h *Host) BlockPort(port uint16) {
	h.t.Helper()
	h.firewall(fmt.Sprintf(`nft add rule ip testbed in iifname eth0 tcp dport %d drop`, port))
}

// Heal undoes Partition and BlockPort.
func (h *Host) Heal() {
	h.t.Helper()
	h.firewall(`nft flush table ip testbed`)
}

// Streams counts the established connections between the host's member and the others.
func (h *Host) Streams() int {
	h.t.Helper()
	table, err := os.ReadFile(fmt.Sprintf("/proc/%d/net/tcp", h.network().pid))
	must(h.t, err)
	const established = "01"
	return len(regexp.MustCompile(fmt.Sprintf(`(?m)^ *\d+: (\w+:%04[1]X \S+|\S+ \w+:%04[1]X) %[2]s `, h.PeerPort, established)).FindAll(table, -1))
}

// Unplug leaves the host with no network but loopback.
func (h *Host) Unplug() {
	h.t.Helper()
	h.network().shell(`ip link del eth0`)
}

func (h *Host) firewall(rules string) {
	h.t.Helper()
	h.network().shell(`nft add table ip testbed
		nft add chain ip testbed in '{ type filter hook input priority -10; }'
		nft add chain ip testbed out '{ type filter hook output priority -10; }'
		` + rules)
}

func (h *Host) network() *namespace {
	h.t.Helper()
	if h.ns == nil {
		h.t.Fatal("testbed: only a host of testbed.InNamespaces has a network of its own")
	}
	return h.ns
}
