package dns

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/coredns/caddy/caddyfile"
	"pgregory.net/rapid"

	"skerry/tests/seeded"
)

func TestTheUsersBlocksMoveToTheNodesPort(t *testing.T) {
	got, err := adapt("# office\r\ndns://a.test:53, b.test {\r\n  reload\r\n  loop\r\n  template IN A {\r\n    answer \"{{ .Name }} 60 IN A 192.0.2.1\"\r\n  }\r\n}\r\n", true)
	if want := "a.test:10053 b.test:10053 {\nskerry_guard\ntemplate IN A {\nanswer \"{{ .Name }} 60 IN A 192.0.2.1\"\n}\n}\n"; err != nil || got != want {
		t.Errorf("got %q, %v", got, err)
	}
	for text, want := range map[string]string{
		"a.test {\nforward . 192.0.2.1": "braces",
		"a.test:5353 {\n}":              "port 53",
		"tls://a.test {\n}":             "port 53",
		"a.test {\nbind 0.0.0.0\n}":     `"bind" is not built in`,
		"import /etc/*":                 "starts with a line",
		"forward . 192.0.2.1":           "starts with a line",
	} {
		if _, err := adapt(text, true); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: want %q, got %v", text, want, err)
		}
	}
}

func TestNoTextOpensABlockWithoutTheGuard(t *testing.T) {
	word := rapid.SampledFrom([]string{"a.test {\n", "\n}\n", "log\n", "a.test", "b.test:53", ".:5353", "{", "}", `"{"`, `"}"`, "\n", "\n", "log", "hosts", "#", `"`, `\`, ","})
	seeded.Check(t, func(t *rapid.T) {
		for range 100 {
			key := rapid.SampledFrom([]string{"x.server", "x.override"}).Draw(t, "key")
			text, err := corefile("cluster.local", []netip.Addr{netip.MustParseAddr("192.0.2.1")}, map[string]string{key: strings.Join(rapid.SliceOfN(word, 0, 9).Draw(t, "words"), " ")})
			if err != nil {
				continue
			}
			// What CoreDNS cannot parse serves nobody.
			blocks, _ := caddyfile.Parse("Corefile", strings.NewReader(text), directives())
			for _, block := range blocks {
				for _, zone := range block.Keys {
					if len(block.Tokens[guardDirective]) == 0 || !strings.HasSuffix(zone, fmt.Sprint(":", Port)) {
						t.Fatalf("%s is open in:\n%s", zone, text)
					}
				}
			}
		}
	})
}
