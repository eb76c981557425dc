package resolvconf

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"testing"

	"skerry/tests/fixture"
)

func TestNoResolverIsToldToAskItself(t *testing.T) {
	for _, row := range []struct{ host, upstreams, withBuiltin, withOwn string }{
		{"nameserver 192.0.2.1 # lan\r\nsearch home\r\n", "[192.0.2.1]", "nameserver 192.0.2.1\nsearch home\n", "nameserver 192.0.2.1\nsearch home\n"},
		{"nameserver 127.0.0.53\noptions edns0", "[127.0.0.53]", "nameserver 10.43.0.10\noptions edns0\n", "options edns0\n"},
		{"nameserver 10.43.0.10\nnameserver ::1\nnameserver 192.0.2.1", "[::1 192.0.2.1]", "nameserver 192.0.2.1\n", "nameserver 192.0.2.1\n"},
		{"; nothing\nnameserver\nnameserver x", "[]", "nameserver 10.43.0.10\n", ""},
	} {
		s := Source{Path: filepath.Join(t.TempDir(), "resolv.conf"), ClusterDNS: netip.MustParseAddr("10.43.0.10")}
		fixture.OK(t, os.WriteFile(s.Path, []byte(row.host), 0o600))
		withBuiltin, _ := s.ForPods(true)
		withOwn, _ := s.ForPods(false)
		if upstreams := fmt.Sprint(s.Upstreams()); upstreams != row.upstreams || withBuiltin != row.withBuiltin || withOwn != row.withOwn {
			t.Errorf("%q gives %s, %q and %q", row.host, upstreams, withBuiltin, withOwn)
		}
	}
}
