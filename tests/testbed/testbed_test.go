package testbed_test

import (
	"context"
	"fmt"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"skerry/tests/testbed"
)

func TestPartitionCutsTrafficUntilItIsHealed(t *testing.T) {
	bed := testbed.InNamespaces(t)
	a, b := bed.Host("a"), bed.Host("b")
	b.Listen(7000)
	dial := func(wait time.Duration) error {
		ctx, cancel := context.WithTimeout(t.Context(), wait)
		defer cancel()
		conn, err := a.Dial(ctx, "tcp", net.JoinHostPort(b.IP.String(), "7000"))
		if err == nil {
			_ = conn.Close()
		}
		return err
	}
	for _, cut := range []func(){a.Partition, b.Partition, func() { b.BlockPort(7000) }} {
		if err := dial(testbed.Patience); err != nil {
			t.Fatalf("the hosts do not reach each other: %v", err)
		}
		cut()
		if dial(300*time.Millisecond) == nil {
			t.Fatal("a connection got through")
		}
		a.Heal()
		b.Heal()
	}
}

func TestHostKeepsItsNameAndFilesToItself(t *testing.T) {
	bed := testbed.InNamespaces(t)
	a, b := bed.Host("a"), bed.Host("b")
	path := fmt.Sprintf("/etc/testbed-%d", os.Getpid())
	a.Write(path, []byte("mine"))
	if got := a.Exec("/bin/sh", "-c", "uname -n; cat "+path).Wait().Stdout; strings.Join(strings.Fields(got), " ") != "a mine" {
		t.Errorf("host a sees %q", got)
	}
	for _, elsewhere := range []string{path, b.Path(path)} {
		if _, err := os.Stat(elsewhere); err == nil {
			t.Errorf("%s exists", elsewhere)
		}
	}
}
