package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"skerry/tests/seeded"
)

// setup is what a command is started with. The keys of files are relative to config.yaml's directory.
type setup struct {
	files map[string]string
	env   map[string]string
	flags []Flag
}

func (s setup) server(t *testing.T) (Server, error) {
	t.Helper()
	dir := t.TempDir()
	t.Chdir(dir)
	files := map[string]string{"config.yaml": ""}
	for name, text := range s.files {
		files[name] = text
	}
	for name, text := range files {
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	flags := append([]Flag{{"config", "config.yaml"}, {"node-name", "n"}}, s.flags...)
	values, err := Load(Input{Flags: flags, Getenv: func(name string) string { return s.env[name] }})
	if err != nil {
		return Server{}, err
	}
	return values.Server()
}

func file(text string) setup { return setup{files: map[string]string{"config.yaml": text}} }

func TestFlagBeatsEnvironmentBeatsDropInBeatsFile(t *testing.T) {
	got, err := setup{
		files: map[string]string{
			"config.yaml":              "https-listen-port: 1\netcd-peer-port: 1\netcd-client-port: 1\ncluster-domain: file\ntls-san: [dropped]\ntoken-file: missing\netcd-arg: a=1,2\n",
			"config.yaml.d/20-b.yml":   "tls-san+: c\netcd-client-port: 2\n",
			"config.yaml.d/10-a.yaml":  "tls-san: [a, b]\netcd-client-port: 9\netcd-peer-port: 2\n",
			"config.yaml.d/10-a.yaml~": "nonsense",
		},
		env:   map[string]string{"SKERRY_ETCD_PEER_PORT": "3", "SKERRY_HTTPS_LISTEN_PORT": "3", "SKERRY_URL": "https://lb/", "SKERRY_TOKEN": "from the environment"},
		flags: []Flag{{"https-listen-port", "4"}, {"tls-san", "d,E"}, {"etcd-arg", "--b=3,4"}},
	}.server(t)
	if err != nil {
		t.Fatal(err)
	}
	summary := fmt.Sprintln(got.API.Port, got.Etcd.PeerPort, got.Etcd.ClientPort, got.Wishes.ClusterDomain, got.Wishes.TLSSANs, got.JoinURLs, got.Token.Password, got.Etcd.Args)
	if want := "4 3 2 file [a b c d e] [https://lb:443] from the environment [{a 1,2} {b 3,4}]\n"; summary != want {
		t.Errorf("got  %swant %s", summary, want)
	}
}

func TestFilesReadTheSameHoweverTheyWereSaved(t *testing.T) {
	const clean = "token: 0012345678901234e5\nwrite-kubeconfig-mode: 0640\ndebug: yes\ndata-dir: /d\ntls-san:\n  - a\n"
	want, err := file(clean).server(t)
	if err != nil || want.Token.Password != "0012345678901234e5" || want.KubeconfigMode != 0o640 || !want.Debug {
		t.Fatalf("got %+v, %v", want, err)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"CRLF": strings.ReplaceAll(clean, "\n", "\r\n"), "BOM": "\uFEFF" + clean, "UTF-16": utf16,
		"markers": "---\n" + clean + "---\n# end\n", "no last newline": strings.TrimSpace(clean), "empty key": clean + "server:\n",
	} {
		if got, err := file(text).server(t); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
	got, err := setup{files: map[string]string{"t": "\uFEFF  the password in a file\r\n\r\n"}, flags: []Flag{{"token-file", "t"}}}.server(t)
	if err != nil || got.Token.Password != "the password in a file" {
		t.Errorf("a token file: %q, %v", got.Token.Password, err)
	}
}

func TestMistakesAreNamedWithTheirPlaceAndNeverQuoteASecret(t *testing.T) {
	for text, want := range map[string]string{
		"debug: true\nnode_ip: 1.2.3.4":          `config.yaml, line 2: unknown key "node_ip"; did you mean "node-ip"?`,
		"debug: true\ndebug: false":              "line 2: debug is already set on line 1",
		"token:s3cr3t":                           "with a space after the colon",
		"token=s3cr3t: x":                        "expected `key: value`",
		"token: *s3cr3t":                         "put it in quotes",
		"token: &s3cr3t":                         "put it in quotes",
		"token: !s3cr3t":                         "put it in quotes",
		"token: “s3cr3t”":                        "typographic quotes",
		"token: [s3cr3t, b]":                     "takes one value",
		"token: K10abcdef0123::server:s3cr3t":    "token (config.yaml, line 1): the token is cut off",
		"token: s3cr3t\ntoken-file: f":           "both set",
		"token: s3cr3t\nagent-token: s3cr3t":     "the agent token is the server token",
		"server: https://u:s3cr3t@h:6443":        "user name or password",
		"server: 10.0.0.1:6443":                  "https://HOST:PORT",
		"datastore-endpoint: mysql://u:s3cr3t@h": "mysql datastore is not supported",
		"datastore-certfile: c":                  "add --datastore-endpoint",
		"debug: true\nnode-ip:\u00a01.2.3.4":     "line 2: there is a no-break space",
		"```yaml\ndebug: true\n```":              "line 1: this is a Markdown code fence",
		"debug: maybe":                           "neither true nor false",
		"debug+: true":                           "remove the +",
		"cluster-reset: true":                    "at every start",
		"https-listen-port: 70000":               "not a port",
		"https-listen-port: 2380":                "must all differ",
		"cluster-cidr: 10.42.0.1/16":             "did you mean 10.42.0.0/16",
		"cluster-cidr: 10.42.0.0/16,fd00::/56":   "dual-stack",
		"tls-san: https://h":                     "without a scheme",
		"tls-san:\n\t- a":                        "indent with spaces",
		"debug: true\n---\nnode-ip: 1.2.3.4":     "line 3: a second YAML document",
		"etcd-snapshot-name: ../x":               "cannot start a file name",
		"etcd-s3-secret-key: s3cr3t":             "etcd-s3-secret-key (config.yaml, line 1) is not supported",
	} {
		_, err := file(text).server(t)
		if got := fmt.Sprint(err); !strings.Contains(got, want) || strings.Contains(got, "s3cr3t") {
			t.Errorf("%q: got %q, want %q", text, got, want)
		}
	}
}

func TestHarmlessK3sSettingsAndWeakTokensOnlyWarn(t *testing.T) {
	got, err := file("disable: [traefik]\ndisable-cloud-controller: true\netcd-s3: false\ntoken: weak").server(t)
	if err != nil || len(got.Warnings) != 3 {
		t.Errorf("got %q, %v", got.Warnings, err)
	}
}

func TestOnlyGivenClusterWideSettingsMustMatch(t *testing.T) {
	founder, _ := file("cluster-cidr: 10.43.0.0/16\nservice-cidr: 10.96.0.0/12\nsecrets-encryption: false").server(t)
	if dns := founder.Wishes.ClusterDNS.String(); dns != "10.96.0.10" || founder.Wishes.CheckForFounding() != nil {
		t.Fatalf("the DNS address is %s", dns)
	}
	// Alone, this range would overlap the default Service range.
	for text, fits := range map[string]bool{"": true, "cluster-cidr: 10.43.0.0/16": true, "secrets-encryption: true": false, "cluster-dns: 10.43.0.10": false} {
		joiner, err := file(text).server(t)
		if err != nil || (joiner.Wishes.CheckAgainst(founder.Wishes.ClusterWide) == nil) != fits {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestArgPolicy(t *testing.T) {
	policy := ArgPolicy{Setting: "x-arg", Owned: Pairs("own", "1"), Forbidden: []string{"tls-"}, Defaults: Pairs("a", "1", "b", "1"), Always: Pairs("list", "1")}
	got, err := policy.Merge(Pairs("a", "2", "list", "2"))
	if want := Pairs("own", "1", "b", "1", "list", "1", "a", "2", "list", "2"); err != nil || !slices.Equal(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	for _, key := range []string{"own", "tls-key"} {
		if _, err := policy.Merge(Pairs(key, "2")); !strings.Contains(fmt.Sprint(err), "--x-arg: "+key+" is managed") {
			t.Errorf("%s: %v", key, err)
		}
	}
}

func TestAnyValueThatYAMLWritesIsReadBackAsWritten(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		values := rapid.SliceOfN(rapid.StringMatching(`[!-~]([ -~é]{0,20}[!-~])?`), 1, 4).Draw(t, "values")
		text, err := yaml.Marshal(map[string][]string{"etcd-arg": values})
		if err != nil {
			t.Fatal(err)
		}
		entries, err := parseFile("f", text)
		if err != nil {
			t.Fatalf("%s: %v", text, err)
		}
		var got []string
		for _, item := range entries[0].items {
			got = append(got, item.Text)
		}
		if !slices.Equal(got, values) {
			t.Fatalf("%s was read as %q", text, got)
		}
	})
}

func FuzzConfigFile(f *testing.F) {
	for _, seed := range []string{"token: x\ntls-san+: [a, b]", "a: &a [*a]", "---\n---\n- x", "server: https://h\ncluster-cidr: 10.0.0.0/8", "? [a]\n: b"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		entries, err := parseFile("the-file", text)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "the-file") {
				t.Fatalf("the error does not name the file: %v", err)
			}
			return
		}
		values := Values{items: map[string][]Item{}}
		// These would read whichever file the input names.
		values.merge(slices.DeleteFunc(entries, func(e fileEntry) bool { return strings.HasSuffix(e.name, "token-file") }))
		if s, err := values.Server(); err == nil && (s.API.Port == 0 || !s.Wishes.ServiceCIDR.IsValid() || !filepath.IsAbs(string(s.DataDir))) {
			t.Fatalf("accepted %q as %+v", text, s)
		}
	})
}
