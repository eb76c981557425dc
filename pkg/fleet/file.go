// Package fleet installs, upgrades and removes skerry on the hosts of a file, over SSH.
package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"skerry/pkg/config"
	"skerry/pkg/service"
	"skerry/pkg/textfile"
)

// File is a fleet as its file describes it.
type File struct {
	// API is the address in the kubeconfig, or empty for the first server's.
	API        string
	Kubeconfig string
	// Batch is how many agents are drained at a time.
	Batch int
	Hosts []Host
}

// Host is one machine, with all the settings that are meant for it.
type Host struct {
	Address  string
	Role     service.Role
	SSH      SSH
	Settings []config.Change
}

// SSH is how to log in. What is empty is left to ssh and its own configuration.
type SSH struct{ User, Port, Key, Jump string }

// Load reads a file and checks all of it that can be checked without its hosts.
func Load(path string) (File, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return File{}, fmt.Errorf("reading the fleet: %w; name its file with -f", err)
	}
	root, err := config.ParseYAML(path, text)
	if err != nil {
		return File{}, err
	}
	p := parser{path: path}
	f := p.file(root)
	if p.err != nil {
		return File{}, config.ExplainPaste(path, text, p.err)
	}
	return f, nil
}

// parser keeps the first error.
type parser struct {
	path string
	err  error
}

func (p *parser) failf(at *yaml.Node, format string, args ...any) {
	p.err = cmp.Or(p.err, fmt.Errorf("%s, line %d: %w", p.path, at.Line, fmt.Errorf(format, args...)))
}

func isEmpty(n *yaml.Node) bool { return n == nil || n.ShortTag() == "!!null" }

// keys returns a mapping's values. A key that it lacks gives nil.
func (p *parser) keys(n *yaml.Node, known ...string) map[string]*yaml.Node {
	values := map[string]*yaml.Node{}
	if isEmpty(n) {
		return values
	}
	if n.Kind != yaml.MappingNode {
		p.failf(n, "expected lines of the form `key: value`, with the keys %s", strings.Join(known, ", "))
		return values
	}
	for pair := range slices.Chunk(n.Content, 2) {
		switch key := pair[0]; {
		case !config.IsPlausibleKey(key.Value):
			p.failf(key, "expected one of the keys %s", strings.Join(known, ", "))
		case !slices.Contains(known, key.Value):
			p.failf(key, "unknown key %q; did you mean %q?", key.Value, config.Nearest(key.Value, known))
		case values[key.Value] != nil:
			p.failf(key, "%s is set twice; keep one, and start each host with a hyphen", key.Value)
		default:
			values[key.Value] = cmp.Or(pair[1].Alias, pair[1])
		}
	}
	return values
}

// text returns a value that has the form, or nothing for one that is missing.
func (p *parser) text(values map[string]*yaml.Node, key, form, want string) string {
	n := values[key]
	if n == nil {
		return ""
	}
	text, err := config.YAMLText(n)
	if text = strings.TrimSpace(text); err != nil {
		p.failf(n, "%s %w", key, err)
	} else if !regexp.MustCompile("^(?:" + form + ")$").MatchString(text) {
		p.failf(n, "%s must be %s", key, want)
	}
	return text
}

// local makes a path of the file's hold from any directory.
func (p *parser) local(path string) string {
	if home, err := os.UserHomeDir(); err == nil && strings.HasPrefix(path, "~/") {
		return home + path[1:]
	}
	if path != "" && !filepath.IsAbs(path) {
		path, _ = filepath.Abs(filepath.Join(filepath.Dir(p.path), path)) // the file was just read from there
	}
	return path
}

// None of these can pass for an option of ssh, or mean anything to the shell through which it jumps.
const (
	hostForm = `\w[\w.-]*`
	userForm = `\w[\w.@-]*`
	portForm = `[1-9]\d{0,4}`
	jumpForm = `(` + userForm + `@)?` + hostForm + `(:` + portForm + `)?`
)

func (p *parser) file(root *yaml.Node) File {
	top := p.keys(root, "version", "api", "kubeconfig", "batch", "ssh", "settings", "hosts")
	p.text(top, "version", "1", "1, which is the newest that this skerry reads")
	name := filepath.Base(p.path)
	f := File{Kubeconfig: p.local(cmp.Or(p.text(top, "kubeconfig", ".+", "a path"), strings.TrimSuffix(name, filepath.Ext(name))+".kubeconfig"))}
	f.Batch, _ = strconv.Atoi(cmp.Or(p.text(top, "batch", `[1-9]\d{0,3}`, "a number of agents, 1 or more"), "1")) // it has the form
	var err error
	if api := p.text(top, "api", ".+", "a URL"); api != "" {
		if f.API, err = config.ParseServerURL(api); err != nil {
			p.failf(top["api"], "api: %w", err)
		}
	}
	ssh, shared := p.ssh(top["ssh"], SSH{}), p.settings(top["settings"], nil)
	if hosts := top["hosts"]; hosts != nil && hosts.Kind == yaml.SequenceNode {
		for _, n := range hosts.Content {
			h := p.host(n, f, ssh, shared)
			if slices.ContainsFunc(f.Hosts, func(other Host) bool { return other.Address == h.Address && other.SSH == h.SSH }) {
				p.failf(n, "%s is listed twice; remove one", h.Address)
			}
			f.Hosts = append(f.Hosts, h)
		}
	}
	if !slices.ContainsFunc(f.Hosts, func(h Host) bool { return h.Role == service.Server }) {
		p.err = cmp.Or(p.err, errors.New(p.path+" lists no server; under `hosts:` add a line such as `- {address: 192.168.1.10, role: server}`"))
	}
	return f
}

func (p *parser) ssh(n *yaml.Node, base SSH) SSH {
	values := p.keys(n, "user", "port", "key", "jump")
	key := p.local(p.text(values, "key", `[^"\\$\n]+`, "a path with no quote, backslash or $ in it"))
	if _, err := os.Stat(key); key != "" && err != nil {
		p.failf(values["key"], "the key cannot be used: %w; correct its path", err)
	}
	return SSH{
		User: cmp.Or(p.text(values, "user", userForm, "a user's name"), base.User),
		Port: cmp.Or(p.text(values, "port", portForm, "a port's number"), base.Port),
		Jump: cmp.Or(p.text(values, "jump", jumpForm+"(,"+jumpForm+")*", "of the form USER@HOST:PORT"), base.Jump),
		Key:  cmp.Or(key, base.Key),
	}
}

func (p *parser) settings(n *yaml.Node, base []config.Change) []config.Change {
	if isEmpty(n) {
		return base
	}
	changes, err := config.ParseChanges(p.path, n, base)
	p.err = cmp.Or(p.err, err)
	for _, key := range n.Content {
		if slices.Contains([]string{"cluster-init", "server", "token", "token-file", "datastore-endpoint"}, key.Value) && slices.Index(n.Content, key)%2 == 0 {
			p.failf(key, "a fleet founds and joins its cluster by itself, on the built-in etcd; remove %s", key.Value)
		}
	}
	return changes
}

func (p *parser) host(n *yaml.Node, f File, ssh SSH, shared []config.Change) Host {
	values := p.keys(cmp.Or(n.Alias, n), "address", "role", "ssh", "settings")
	h := Host{
		Address: p.text(values, "address", hostForm, "a host's name or IPv4 address; the user and the port go under ssh"),
		Role:    service.Role(strings.ToLower(p.text(values, "role", "(?i)server|agent", "server or agent"))),
		SSH:     p.ssh(values["ssh"], ssh),
	}
	if h.Address == "" || h.Role == "" {
		p.failf(n, "a host needs an address and a role")
	}
	if h.Role == service.Agent {
		shared = slices.DeleteFunc(slices.Clone(shared), isForServers)
	}
	h.Settings = p.settings(values["settings"], shared)
	if at := slices.IndexFunc(h.Settings, isForServers); at >= 0 && h.Role == service.Agent {
		p.failf(n, "%s is a setting of servers, and %s is an agent; remove it", h.Settings[at].Name, h.Address)
	}
	if api, _ := url.Parse(f.API); f.API != "" && h.Role == service.Server {
		h.Settings = withValue(h.Settings, "tls-san", api.Hostname())
	}
	return h
}

func isForServers(c config.Change) bool {
	s, own := config.Lookup(c.Name)
	return own && !s.ForAgents()
}

func withValue(changes []config.Change, name, value string) []config.Change {
	at := slices.IndexFunc(changes, func(c config.Change) bool { return c.Name == name })
	if changes = slices.Clone(changes); at < 0 {
		return append(changes, config.Change{Name: name, Values: []string{value}})
	}
	if !slices.Contains(changes[at].Values, value) {
		changes[at].Values = append(slices.Clone(changes[at].Values), value)
	}
	return changes
}
