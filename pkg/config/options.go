package config

import (
	"cmp"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"skerry/pkg/datadir"
	"skerry/pkg/logging"
	"skerry/pkg/token"
)

// SystemKubeconfig is where root's server writes the admin's kubeconfig.
const SystemKubeconfig = "/etc/skerry/skerry.yaml"

// Common is the options of every command.
type Common struct {
	DataDir datadir.Dir
	// DataDirIsDefault says that a command given no settings would find the same directory.
	DataDirIsDefault bool
	Debug            bool
	LogFormat        logging.Format
	Kubeconfig       string
	Snapshots        Snapshots
}

// Snapshots says where and how snapshots are saved.
type Snapshots struct {
	// Dir is empty when the user named none.
	Dir      string
	Name     string
	Compress bool
}

// Server is the options of a server, and of the commands that rebuild one.
type Server struct {
	Common
	ClusterInit bool
	JoinURLs    []string
	Token       token.Token
	AgentToken  token.Token
	Reset       bool
	RestorePath string

	Node Node
	// DisableAgent says to run no node.
	DisableAgent bool
	Disabled     Disabled

	API       API
	Wishes    Wishes
	Etcd      Etcd
	Datastore Datastore

	KubeconfigMode fs.FileMode
	// KubeconfigGroup is nil to leave the group alone.
	KubeconfigGroup *int

	APIServerArgs, ControllerManagerArgs, SchedulerArgs Args

	// Warnings are about settings that are accepted but deserve a second look.
	Warnings []string
}

// API is where the shared port listens.
type API struct {
	// Bind is not valid when the port listens on all addresses.
	Bind        netip.Addr
	Advertise   netip.Addr
	ExternalIPs []netip.Addr
	Port        uint16
}

// Etcd is the options of the built-in member.
type Etcd struct {
	ClientPort, PeerPort uint16
	Args                 Args
}

// Datastore is an external etcd.
type Datastore struct {
	Endpoints                 []string
	CAFile, CertFile, KeyFile string
}

// IsExternal reports whether an external etcd was asked for.
func (d Datastore) IsExternal() bool { return len(d.Endpoints) > 0 }

// Common returns the options that every command needs. It reads no token file, and leaves the
// server's own settings unchecked.
func (v Values) Common() (Common, error) {
	r := &reader{values: v}
	c := r.common()
	return c, r.err
}

func (r *reader) common() Common {
	c := Common{
		DataDir:    datadir.Dir(one(r, "data-dir", parsePath)),
		Debug:      one(r, "debug", ParseSwitch),
		LogFormat:  one(r, "log-format", oneOf[logging.Format](string(logging.Text), string(logging.JSON))),
		Kubeconfig: one(r, "write-kubeconfig", parsePath),
		Snapshots: Snapshots{
			Dir:      one(r, "etcd-snapshot-dir", parsePath),
			Name:     one(r, "etcd-snapshot-name", parseSnapshotName),
			Compress: one(r, "etcd-snapshot-compress", ParseSwitch),
		},
	}
	source := r.values.one("data-dir").Source
	c.DataDirIsDefault = source.Origin == FromDefault || strings.HasPrefix(source.Where, DefaultFile)
	if os.Geteuid() == 0 {
		c.DataDir = cmp.Or(c.DataDir, "/var/lib/skerry")
		c.Kubeconfig = cmp.Or(c.Kubeconfig, SystemKubeconfig)
	} else if c.DataDir == "" {
		dir, err := parsePath("~/.local/share/skerry")
		if err != nil {
			r.failf("this user has no home directory; give --data-dir")
		}
		c.DataDir = datadir.Dir(dir)
	}
	c.Kubeconfig = cmp.Or(c.Kubeconfig, filepath.Join(string(c.DataDir), "skerry.yaml"))
	return c
}

// Server checks every setting and returns a server's options.
func (v Values) Server() (Server, error) {
	r := &reader{values: v}
	s := Server{
		Common:       r.common(),
		ClusterInit:  one(r, "cluster-init", ParseSwitch),
		JoinURLs:     all(r, "server", ParseServerURL),
		Token:        r.token("token", tokenFor(token.Server)),
		AgentToken:   r.token("agent-token", tokenFor(token.Agent)),
		Reset:        one(r, "cluster-reset", ParseSwitch),
		RestorePath:  one(r, "cluster-reset-restore-path", func(s string) (string, error) { return s, nil }),
		Node:         r.node(),
		DisableAgent: one(r, "disable-agent", ParseSwitch),
		Disabled:     r.disabled(),
		API: API{
			Bind:        one(r, "bind-address", parseIP),
			Advertise:   one(r, "advertise-address", parseHostIPv4),
			ExternalIPs: all(r, "node-external-ip", parseIP),
			Port:        one(r, "https-listen-port", parsePort),
		},
		Wishes: r.wishes(),
		Etcd: Etcd{
			ClientPort: one(r, "etcd-client-port", parsePort),
			PeerPort:   one(r, "etcd-peer-port", parsePort),
			Args:       all(r, "etcd-arg", parseArg),
		},
		Datastore: Datastore{
			Endpoints: all(r, "datastore-endpoint", parseDatastoreURL),
			CAFile:    one(r, "datastore-cafile", parsePath),
			CertFile:  one(r, "datastore-certfile", parsePath),
			KeyFile:   one(r, "datastore-keyfile", parsePath),
		},
		KubeconfigMode:        one(r, "write-kubeconfig-mode", parseMode),
		KubeconfigGroup:       one(r, "write-kubeconfig-group", parseGroup),
		APIServerArgs:         all(r, "kube-apiserver-arg", parseArg),
		ControllerManagerArgs: all(r, "kube-controller-manager-arg", parseArg),
		SchedulerArgs:         all(r, "kube-scheduler-arg", parseArg),
	}
	if s.API.Bind.IsUnspecified() {
		s.API.Bind = netip.Addr{}
	}
	r.checkTogether(s)
	if r.err != nil {
		return Server{}, r.err
	}
	warnings, err := v.checkForeign()
	s.Warnings = append(warnings, r.warnings(s)...)
	return s, err
}

func (r *reader) checkTogether(s Server) {
	d := s.Datastore
	switch {
	case s.RestorePath != "" && !s.Reset:
		r.failf("%s needs --cluster-reset; or use `skerry etcd-snapshot restore`", r.name("cluster-reset-restore-path"))
	case s.API.Bind.Is6():
		r.failf("%s: IPv6 and dual-stack clusters are not supported; give an IPv4 address", r.name("bind-address"))
	case !d.IsExternal() && (s.API.Port == s.Etcd.ClientPort || s.API.Port == s.Etcd.PeerPort || s.Etcd.ClientPort == s.Etcd.PeerPort):
		r.failf("--https-listen-port (%d), --etcd-client-port (%d) and --etcd-peer-port (%d) must all differ", s.API.Port, s.Etcd.ClientPort, s.Etcd.PeerPort)
	case !d.IsExternal() && d.CAFile+d.CertFile+d.KeyFile != "":
		r.failf("the --datastore-*file settings are for an external etcd; add --datastore-endpoint, or remove them")
	case (d.CertFile == "") != (d.KeyFile == ""):
		r.failf("--datastore-certfile and --datastore-keyfile go together; give both")
	case !s.Token.IsZero() && !s.AgentToken.IsZero() && token.SamePassword(s.Token.Password, s.AgentToken.Password):
		r.failf("the agent token is the server token, so every agent could fetch the cluster's secrets; choose another, or give none")
	}
}

func (r *reader) warnings(s Server) []string {
	out := append(r.disabledWarnings(s.Disabled), r.runtimeWarnings(s.Node)...)
	if s.Token.IsWeak() {
		out = append(out, "The token is short enough to be guessed by whoever gets a snapshot or poses as a server; use 16 or more random characters")
	}
	if s.Datastore.IsExternal() {
		for _, name := range []string{"cluster-init", "server", "etcd-arg"} {
			if r.values.IsSet(name) && (name != "cluster-init" || s.ClusterInit) {
				out = append(out, r.name(name)+" changes nothing: this server uses an external datastore")
			}
		}
	}
	return out
}
