// Package ports hands out loopback ports that stay free while a test's server is down.
package ports

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

// Free returns a port that no other test, in any process, gets until this one ends. It lies
// below the range from which the kernel picks ports for outgoing connections.
func Free(t testing.TB) uint16 {
	t.Helper()
	for range 1000 {
		port := 12000 + rand.IntN(18000)
		claim, err := net.Listen("unix", fmt.Sprint("@skerry-test-port-", port))
		if err != nil {
			continue
		}
		t.Cleanup(func() { _ = claim.Close() })
		if probe, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", port)); err == nil {
			_ = probe.Close()
			return uint16(port)
		}
	}
	t.Fatal("found no free port")
	return 0
}
