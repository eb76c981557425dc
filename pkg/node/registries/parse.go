// Package registries reads registries.yaml, in k3s's format, and turns it into containerd's files.
package registries

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"skerry/pkg/config"
	"skerry/pkg/pki"
	"skerry/pkg/textfile"
)

// Any stands for every registry that has no entry of its own.
const Any = "*"

// File is a checked registries.yaml.
type File struct {
	// Mirrors has, for a registry, the endpoints to try before it.
	Mirrors map[string][]url.URL
	// Auth and TLS are by the host, with its port, of a registry or an endpoint.
	Auth map[string]Auth
	TLS  map[string]TLS
}

// Auth is the credentials for one host, with containerd's names.
type Auth struct {
	Username      string `toml:"username,omitempty"`
	Password      string `toml:"password,omitempty"`
	Auth          string `toml:"auth,omitempty"`
	IdentityToken string `toml:"identitytoken,omitempty"`
}

// TLS is how to reach one host.
type TLS struct {
	CAFile, CertFile, KeyFile string
	SkipVerify                bool
}

// Load reads the file. The default one need not exist. Errors name the line, and never quote a secret.
func Load(path string) (File, error) {
	text, err := textfile.Read(path)
	if errors.Is(err, fs.ErrNotExist) && path == config.DefaultRegistries {
		text, err = nil, nil
	}
	if err != nil {
		return File{}, err
	}
	return Parse(path, text)
}

// Parse is Load for a file that has been read.
func Parse(path string, text []byte) (File, error) {
	p := parser{path: path, file: File{Mirrors: map[string][]url.URL{}, Auth: map[string]Auth{}, TLS: map[string]TLS{}}}
	root, err := config.ParseYAML(path, text)
	if err != nil || root == nil {
		return p.file, err
	}
	p.fields(root, fields{
		"mirrors": func(n *yaml.Node) { p.hosts(n, p.mirror) },
		"configs": func(n *yaml.Node) { p.hosts(n, p.config) },
	})
	if p.err != nil {
		return File{}, config.ExplainPaste(path, text, p.err)
	}
	return p.file, nil
}

func (p *parser) mirror(host string, n *yaml.Node) {
	p.file.Mirrors[host] = nil
	p.fields(n, fields{"endpoint": func(n *yaml.Node) {
		for _, item := range list(n) {
			endpoint, err := parseEndpoint(p.text(item))
			if err != nil {
				p.failf(item, "%w", err)
			} else if !slices.Contains(p.file.Mirrors[host], endpoint) {
				p.file.Mirrors[host] = append(p.file.Mirrors[host], endpoint)
			}
		}
	}})
}

func (p *parser) config(host string, n *yaml.Node) {
	p.fields(n, fields{"auth": func(n *yaml.Node) { p.auth(host, n) }, "tls": func(n *yaml.Node) { p.tls(host, n) }})
}

func (p *parser) auth(host string, n *yaml.Node) {
	var a Auth
	p.fields(n, fields{
		"username": p.into(&a.Username), "password": p.into(&a.Password), "auth": p.into(&a.Auth),
		"identity_token": p.into(&a.IdentityToken), "identitytoken": p.into(&a.IdentityToken),
	})
	pair, err := base64.StdEncoding.DecodeString(a.Auth)
	switch {
	case a == Auth{}:
	case host == Any:
		p.failf(n, `auth is not supported under "*", which would send the credentials to every registry; put it under each host`)
	case (a.Username == "") != (a.Password == ""):
		p.failf(n, "username and password go together; give both, in quotes if one starts with #")
	case a.Auth != "" && (err != nil || !strings.Contains(string(pair), ":")):
		p.failf(n, "auth is not USER:PASSWORD in base64; give username and password instead")
	default:
		p.file.Auth[host] = a
	}
}

func (p *parser) tls(host string, n *yaml.Node) {
	var t TLS
	p.fields(n, fields{
		"ca_file": p.intoPath(&t.CAFile), "cert_file": p.intoPath(&t.CertFile), "key_file": p.intoPath(&t.KeyFile),
		"insecure_skip_verify": func(n *yaml.Node) {
			var err error
			if t.SkipVerify, err = config.ParseSwitch(p.text(n)); err != nil {
				p.failf(n, "insecure_skip_verify: %w", err)
			}
		},
	})
	if err := t.check(); err != nil {
		p.failf(n, "%w", err)
	}
	p.file.TLS[host] = t
}

func (t TLS) check() error {
	if t.CAFile != "" {
		data, err := os.ReadFile(t.CAFile)
		if err == nil {
			_, err = pki.ParseCerts(data)
		}
		if err != nil {
			return fmt.Errorf("ca_file %s cannot be used: %w", t.CAFile, err)
		}
	}
	if (t.CertFile == "") != (t.KeyFile == "") {
		return errors.New("cert_file and key_file go together; give both")
	}
	if _, err := tls.LoadX509KeyPair(t.CertFile, t.KeyFile); t.CertFile != "" && err != nil {
		return fmt.Errorf("cert_file and key_file cannot be used: %w", err)
	}
	return nil
}

func (p *parser) intoPath(field *string) func(*yaml.Node) {
	return func(n *yaml.Node) {
		if *field = p.text(n); *field != "" && !filepath.IsAbs(*field) {
			*field = filepath.Join(filepath.Dir(p.path), *field)
		}
	}
}

var hostForm = regexp.MustCompile(`^([a-z0-9]([a-z0-9._-]*[a-z0-9])?|\[[0-9a-f:]+\])(:\d{1,5})?$`)

// parseHost also takes the host as a URL, which is how people often write it.
func parseHost(s string) (string, error) {
	host := strings.TrimSuffix(strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(s), "https://"), "http://"), "/")
	if host != Any && !hostForm.MatchString(host) {
		return "", errors.New(`expected a registry's HOST or HOST:PORT, with no path, or "*"`)
	}
	return host, nil
}

func parseEndpoint(s string) (url.URL, error) {
	bare := !strings.Contains(s, "://")
	if bare {
		s = "https://" + s
	}
	u, err := url.Parse(s)
	switch {
	case strings.Contains(s, "@"):
		return url.URL{}, errors.New("the endpoint holds a user name or password; put those under configs")
	case err != nil || u.Scheme != "https" && u.Scheme != "http" || !hostForm.MatchString(strings.ToLower(u.Host)) || u.RawQuery+u.Fragment != "":
		return url.URL{}, errors.New("the endpoint is not of the form https://HOST:PORT")
	}
	endpoint := url.URL{Scheme: u.Scheme, Host: strings.ToLower(u.Host), Path: "/v2"}
	if given := path.Clean("/" + u.Path); given != "/" {
		endpoint.Path = given
	}
	if ip, _ := netip.ParseAddr(u.Hostname()); bare && (ip.IsLoopback() || u.Hostname() == "localhost") && u.Port() != "443" {
		endpoint.Scheme = "http"
	}
	return endpoint, nil
}
