package registries_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	hostsconfig "github.com/containerd/containerd/v2/core/remotes/docker/config"
	"pgregory.net/rapid"

	"skerry/pkg/node/registries"
	"skerry/tests/fixture"
	"skerry/tests/seeded"
)

// route is where containerd's own reader of the files would look for an image of the registry.
func route(t *testing.T, dir, registry string) string {
	t.Helper()
	hosts, err := hostsconfig.ConfigureHosts(t.Context(), hostsconfig.HostOptions{HostDir: hostsconfig.HostDirFromRoot(dir)})(registry)
	fixture.OK(t, err)
	var urls []string
	for _, h := range hosts {
		urls = append(urls, h.Scheme+"://"+h.Host+h.Path)
	}
	return strings.Join(urls, " ")
}

func TestContainerdTriesTheMirrorsInOrderAndThenTheRegistry(t *testing.T) {
	file, err := registries.Parse("registries.yaml", []byte(`
mirrors:
  docker.io:
    endpoint: [z.test, "http://a.test:5000/", "https://harbor.test/v2/hub"]
  https://Quay.io/:
    endpoint: localhost:5000
  direct.test:
  "*":
    endpoint: [https://all.test]
configs:
  docker.io:
    auth: {username: me, password: 007}
  own.test:5000:
    tls: {insecure_skip_verify: yes}
`))
	fixture.OK(t, err)
	dir := t.TempDir()
	fixture.OK(t, file.WriteHosts(dir))
	for registry, want := range map[string]string{
		"docker.io":     "https://z.test/v2 http://a.test:5000/v2 https://harbor.test/v2/hub https://registry-1.docker.io/v2",
		"quay.io":       "http://localhost:5000/v2 https://quay.io/v2",
		"direct.test":   "https://direct.test/v2",
		"own.test:5000": "https://all.test/v2 https://own.test:5000/v2",
		"other.test":    "https://all.test/v2 https://other.test/v2",
	} {
		if got := route(t, dir, registry); got != want {
			t.Errorf("%s: got %s, want %s", registry, got, want)
		}
	}
	if auth := file.Credentials()["registry-1.docker.io"]; auth.Password != "007" {
		t.Errorf("Docker Hub's credentials are %+v", auth)
	}

	fixture.OK(t, registries.File{}.WriteHosts(dir))
	if left := fixture.Must(os.ReadDir(dir)); len(left) > 0 {
		t.Errorf("with no registries, %v are left", left)
	}
}

func TestWhatIsNotHonouredIsRefusedByName(t *testing.T) {
	for text, want := range map[string]string{
		"mirrors:\n  a.test:\n    rewrite: {x: y}":     "line 3: rewrite is not supported",
		"mirrors:\n  a.test:\n    endpoints: [b.test]": `line 3: the key "endpoints" is not supported`,
		"auths: {}":                            `line 1: the key "auths"`,
		"mirrors:\n  a.test/path: {}":          "line 2: expected a registry's HOST",
		"mirrors:\n  ..: {}":                   "line 2: expected a registry's HOST",
		"mirrors:\n  a.test: {}\n  a.test: {}": "line 3: this key is already set on line 2",
		"mirrors:\n  *: {}":                    "not valid YAML",
		"mirrors: {a.test: {endpoint: ['https://u:s3cr3t@b.test']}}":                 "put those under configs",
		"mirrors: {a.test: {endpoint: ['ftp://b.test']}}":                            "not of the form",
		"configs: {'*': {auth: {username: u, password: s3cr3t}}}":                    "every registry",
		"configs:\n  a.test:\n    auth:\n      username: u\n      password: #s3cr3t": "give both",
		"configs: {a.test: {auth: {auth: s3cr3t}}}":                                  "base64",
		"configs: {a.test: {auth: {'password=s3cr3t': }}}":                           "expected `key: value`",
		"configs: {a.test: {tls: {ca_file: missing.crt}}}":                           "/etc/x/missing.crt cannot be used",
		"configs: {a.test: {tls: {cert_file: a.crt}}}":                               "go together",
	} {
		_, err := registries.Parse("/etc/x/registries.yaml", []byte(text))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.HasPrefix(err.Error(), "/etc/x/registries.yaml") || strings.Contains(err.Error(), "s3cr3t") {
			t.Errorf("%q: want %q, got %v", text, want, err)
		}
	}
	if _, err := registries.Load(filepath.Join(t.TempDir(), "named.yaml")); err == nil {
		t.Error("a file that the user named may be missing")
	}
}

func TestAnyPasswordArrivesAsItWasWritten(t *testing.T) {
	seeded.Check(t, func(t *rapid.T) {
		password := rapid.StringMatching(`[ -~äß€]{1,30}`).Draw(t, "password")
		file, err := registries.Parse("r.yaml", fmt.Appendf(nil, "configs: {a.test: {auth: {username: u, password: %s}}}", strconv.Quote(password)))
		if got := file.Credentials()["a.test"].Password; err != nil || got != password {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}
