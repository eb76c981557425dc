package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"time"

	"github.com/urfave/cli/v2"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"skerry/pkg/bootstrap"
	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/join"
	"skerry/pkg/pki"
	"skerry/pkg/snapshot"
)

// host is this host's server, as a command beside it sees it.
type host struct {
	config.Common
	values config.Values
}

func findHost(c *cli.Context) (host, error) {
	values, err := load(c, true)
	if err != nil {
		return host{}, err
	}
	return hostOf(values)
}

func hostOf(values config.Values) (host, error) {
	common, err := values.Common()
	return host{Common: common, values: values}, err
}

// local returns how the server last started.
func (h host) local() (datadir.LocalServer, error) {
	local, err := h.DataDir.ReadLocal()
	switch {
	case errors.Is(err, fs.ErrPermission):
		return datadir.LocalServer{}, fmt.Errorf("%s is closed to this user; run the command as the user that runs the server, perhaps with sudo", h.DataDir)
	case err != nil:
		return datadir.LocalServer{}, err
	case local == nil && datadir.Exists(h.DataDir.Membership()):
		return datadir.LocalServer{}, errors.New("this host is an agent; run the command on a server")
	case local == nil:
		return datadir.LocalServer{}, fmt.Errorf("no server has started in %s; start `skerry server`, give its --data-dir, or use sudo if root runs it", h.DataDir)
	}
	return *local, nil
}

// client returns a client of the server, with that server's own certificate.
func (h host) client() (join.Client, error) {
	local, err := h.local()
	if err != nil {
		return join.Client{}, err
	}
	client, err := join.LoadPeerClient(pki.Files{Dir: h.DataDir})
	if err != nil {
		return join.Client{}, fmt.Errorf("reading the server's certificate: %w; start `skerry server` to have it issued", err)
	}
	return client.At(local.URL), nil
}

// admin returns a client of one of the cluster's servers, with this one's admin certificate.
func (h host) admin(url string) (kubernetes.Interface, error) {
	kubeconfig, err := pki.Files{Dir: h.DataDir}.Kubeconfig(url, "", pki.Admin)
	if err != nil {
		return nil, err
	}
	cfg, err := clientcmd.RESTConfigFromKubeConfig(kubeconfig)
	if err != nil {
		return nil, err
	}
	cfg.Timeout = 30 * time.Second
	return kubernetes.NewForConfig(cfg)
}

func (h host) secrets() (*bootstrap.Secrets, error) {
	secrets, err := datadir.ReadRecord[bootstrap.Secrets](h.DataDir.Secrets())
	if err == nil && secrets == nil {
		return nil, fmt.Errorf("%s is missing; start `skerry server`", h.DataDir.Secrets())
	}
	return secrets, err
}

// explainDown says what a failure to connect means.
func explainDown(url string, err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return fmt.Errorf("this host's server does not answer at %s (%w); start `skerry server`, or see its log", url, op.Err)
	}
	return err
}

// snapshots returns the store that the settings name, or else the one that the server was given.
func (h host) snapshots() (snapshot.Store, error) {
	local, _ := h.DataDir.ReadLocal()
	if local == nil {
		local = &datadir.LocalServer{}
	}
	if local.External || h.values.IsSet("datastore-endpoint") {
		return snapshot.Store{}, snapshot.ErrExternal
	}
	return snapshot.Store{Dir: cmp.Or(h.Snapshots.Dir, local.SnapshotDir, h.DataDir.Snapshots())}, nil
}
