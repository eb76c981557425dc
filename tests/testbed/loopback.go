package testbed

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"skerry/tests/testbed/ports"
)

// placeOnLoopback tells skerry, through its environment, what namespaces would have made true.
func (h *Host) placeOnLoopback() {
	h.t.Helper()
	h.IP = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	h.APIPort, h.PeerPort, h.ClientPort = ports.Free(h.t), ports.Free(h.t), ports.Free(h.t)
	h.binary = Binary(h.t, "skerry")
	h.DataDir, h.ConfigFile, h.Kubeconfig = filepath.Join(h.scratch, "data"), filepath.Join(h.scratch, "config.yaml"), filepath.Join(h.scratch, "skerry.yaml")
	must(h.t, os.WriteFile(h.ConfigFile, nil, 0o600))
	h.env = []string{
		"PATH=" + systemPath, "HOME=" + h.scratch,
		"SKERRY_CONFIG_FILE=" + h.ConfigFile, "SKERRY_DATA_DIR=" + h.DataDir, "SKERRY_KUBECONFIG_OUTPUT=" + h.Kubeconfig,
		noNode, "SKERRY_NODE_NAME=" + h.Name, "SKERRY_BIND_ADDRESS=" + h.IP.String(),
		fmt.Sprint("SKERRY_HTTPS_LISTEN_PORT=", h.APIPort), fmt.Sprint("SKERRY_ETCD_PEER_PORT=", h.PeerPort), fmt.Sprint("SKERRY_ETCD_CLIENT_PORT=", h.ClientPort),
	}
}
