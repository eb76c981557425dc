package network

import (
	"context"
	"encoding/json"
	"errors"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/sirupsen/logrus"
	criapi "k8s.io/cri-api/pkg/apis/runtime/v1"

	"skerry/pkg/datadir"
	"skerry/pkg/node/cri"
)

// Plugins are the CNI programs that skerry carries.
func Plugins() []string { return []string{"bridge", "host-local", "loopback", "portmap", "bandwidth"} }

// ConfigName is that of the pod network's file among a runtime's.
const ConfigName = "10-skerry.conflist"

type confList struct {
	Version string   `json:"cniVersion"`
	Name    string   `json:"name"`
	Plugins []plugin `json:"plugins"`
}

type plugin struct {
	Type             string          `json:"type"`
	Capabilities     map[string]bool `json:"capabilities,omitempty"`
	Backend          string          `json:"backend,omitempty"`
	Bridge           string          `json:"bridge,omitempty"`
	IsDefaultGateway bool            `json:"isDefaultGateway,omitempty"`
	ForceAddress     bool            `json:"forceAddress,omitempty"`
	HairpinMode      bool            `json:"hairpinMode,omitempty"`
	MTU              int             `json:"mtu,omitempty"`
	IPAM             *ipam           `json:"ipam,omitempty"`
}

type ipam struct {
	Type    string       `json:"type"`
	Subnet  netip.Prefix `json:"subnet"`
	DataDir string       `json:"dataDir"`
}

// writeCNI is the last step: the runtime takes the file as the sign that pods can have a network.
func (c Config) writeCNI(pods netip.Prefix, mtu int) error {
	text, err := json.MarshalIndent(confList{Version: "1.0.0", Name: "skerry", Plugins: []plugin{
		{
			Type: "bridge", Bridge: Bridge, IsDefaultGateway: true, ForceAddress: true, HairpinMode: true, MTU: mtu,
			// A reboot ends every pod, and so frees every address.
			IPAM: &ipam{Type: "host-local", Subnet: pods, DataDir: datadir.RunDir + "/addresses"},
		},
		{Type: "portmap", Backend: string(c.Host.Firewall), Capabilities: map[string]bool{"portMappings": true}},
		{Type: "bandwidth", Capabilities: map[string]bool{"bandwidth": true}},
	}}, "", "  ")
	if err != nil {
		return err
	}
	dir := c.Dir.CNIConf()
	if c.External {
		dir = datadir.SystemCNIConf
	}
	return datadir.WriteFile(filepath.Join(dir, ConfigName), text, 0o644)
}

// SharePlugins puts the CNI programs where the user's own runtime or pod network looks for them.
// It replaces none that is there.
func SharePlugins(dir datadir.Dir) error {
	if err := errors.Join(os.MkdirAll(datadir.SystemCNIBin, 0o755), os.MkdirAll(datadir.SystemCNIConf, 0o755)); err != nil {
		return err
	}
	for _, name := range Plugins() {
		path := filepath.Join(datadir.SystemCNIBin, name)
		if datadir.Exists(path) {
			continue
		}
		// A copy, not a link: installers see this directory from inside a container.
		program, err := os.ReadFile(filepath.Join(dir.CurrentBin(), name))
		if err == nil {
			err = datadir.WriteFile(path, program, 0o755)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// stopStranded has the kubelet start again the pods whose address is no longer this node's. A Node
// that was deleted comes back with another range, and its old one may go to another node.
func (c Config) stopStranded(ctx context.Context, pods netip.Prefix, log *logrus.Entry) error {
	conn, err := cri.Dial(c.Socket)
	if err != nil {
		return err
	}
	defer conn.Close()
	runtime := criapi.NewRuntimeServiceClient(conn)
	list, err := runtime.ListPodSandbox(ctx, &criapi.ListPodSandboxRequest{
		Filter: &criapi.PodSandboxFilter{State: &criapi.PodSandboxStateValue{State: criapi.PodSandboxState_SANDBOX_READY}},
	})
	for _, sandbox := range list.GetItems() {
		// One that has ended in the meantime has no address.
		status, _ := runtime.PodSandboxStatus(ctx, &criapi.PodSandboxStatusRequest{PodSandboxId: sandbox.Id})
		addr, _ := netip.ParseAddr(status.GetStatus().GetNetwork().GetIp())
		if c.Settings.ClusterCIDR.Contains(addr) && !pods.Contains(addr) && addr != c.IP {
			log.Infof("Restarting the pod %s/%s, whose address %s is outside this node's new range %s", sandbox.Metadata.Namespace, sandbox.Metadata.Name, addr, pods)
			_, failure := runtime.StopPodSandbox(ctx, &criapi.StopPodSandboxRequest{PodSandboxId: sandbox.Id})
			err = errors.Join(err, failure)
		}
	}
	return err
}
