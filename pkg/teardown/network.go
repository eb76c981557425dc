package teardown

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os/exec"
	"regexp"
	"slices"
	"strings"

	"github.com/vishvananda/netlink"

	"skerry/pkg/config"
	"skerry/pkg/node/network"
)

// clearNetwork removes what kube-proxy and the built-in pod network have made.
func clearNetwork(ctx context.Context, settings config.ClusterWide) error {
	own := ownership{pods: settings.ClusterCIDR, flannel: settings.HasFlannel()}
	errs := []error{own.clearNFTables(ctx), own.clearIPTables(ctx, "iptables"), own.clearIPTables(ctx, "ip6tables")}
	if !own.flannel {
		return errors.Join(errs...)
	}
	for _, name := range []string{network.Bridge, network.VXLANDevice} {
		if link, err := netlink.LinkByName(name); err == nil {
			errs = append(errs, netlink.LinkDel(link))
		}
	}
	routes, err := netlink.RouteList(nil, netlink.FAMILY_V4)
	for _, r := range routes {
		if to, _ := netip.ParsePrefix(r.Dst.String()); settings.FlannelBackend == "host-gw" && r.Gw != nil && to.Bits() > own.pods.Bits() && own.pods.Overlaps(to) {
			errs = append(errs, netlink.RouteDel(&r))
		}
	}
	return errors.Join(append(errs, err)...)
}

// ownership tells skerry's packet rules from the host's others.
type ownership struct {
	pods    netip.Prefix
	flannel bool
}

var hostPortTarget = regexp.MustCompile(`(?m)(?:dnat (?:ip )?to |^-A CNI-DN-.* --to-destination )([^\s:]+)`)

// ownsHostPorts is false if another program, such as Podman, has a port in the chains that all users
// of the portmap plugin share.
func (o ownership) ownsHostPorts(rules string) bool {
	return o.flannel && !slices.ContainsFunc(hostPortTarget.FindAllStringSubmatch(rules, -1), func(m []string) bool {
		to, _ := netip.ParseAddr(m[1])
		return !o.pods.Contains(to)
	})
}

func (o ownership) clearNFTables(ctx context.Context) error {
	var script strings.Builder
	for table := range strings.Lines(list(ctx, "nft", "list", "tables")) {
		words := strings.Fields(table)
		switch name := words[len(words)-1]; {
		case name == "kube-proxy", o.flannel && (name == "flannel-ipv4" || name == "flannel-ipv6"),
			name == "cni_hostport" && o.ownsHostPorts(list(ctx, "nft", append([]string{"list"}, words...)...)):
			script.WriteString("delete " + table)
		}
	}
	return feed(ctx, script.String(), "nft", "-f", "-")
}

func (o ownership) clearIPTables(ctx context.Context, program string) error {
	return feed(ctx, o.undo(list(ctx, program+"-save")), program+"-restore", "--noflush")
}

var kubeChain = regexp.MustCompile(`^KUBE-(SERVICES|EXTERNAL-SERVICES|NODEPORTS|POSTROUTING|MARK-MASQ|FORWARD|FIREWALL|PROXY-FIREWALL|PROXY-CANARY|KUBELET-CANARY|IPTABLES-HINT|(SVC|SVL|FW|EXT|SEP)-[A-Z0-9]{16})$`)

// undo returns the input for iptables-restore that deletes skerry's chains and the jumps to them.
// It names no other rule, so it cannot undo what another program writes meanwhile.
func (o ownership) undo(saved string) string {
	hostPorts := o.ownsHostPorts(saved)
	owns := func(chain string) bool {
		return kubeChain.MatchString(chain) || o.flannel && strings.HasPrefix(chain, "FLANNEL-") ||
			hostPorts && (strings.HasPrefix(chain, "CNI-HOSTPORT-") || strings.HasPrefix(chain, "CNI-DN-"))
	}
	var script, table, flush, jumps, drop string
	for line := range strings.Lines(saved) {
		switch words := strings.Fields(line); {
		case strings.HasPrefix(line, "*"):
			table, flush, jumps, drop = line, "", "", ""
		case strings.HasPrefix(line, ":") && owns(words[0][1:]):
			flush, drop = flush+words[0]+" - [0:0]\n", drop+"-X "+words[0][1:]+"\n"
		case strings.HasPrefix(line, "-A ") && !owns(words[1]) && owns(words[len(words)-1]) && words[len(words)-2] == "-j":
			jumps += "-D" + line[len("-A"):]
		case strings.HasPrefix(line, "COMMIT") && drop != "":
			script += table + flush + jumps + drop + "COMMIT\n"
		}
	}
	return script
}

// list returns nothing where the program is missing or does not work, since it has then written no rule.
func list(ctx context.Context, name string, args ...string) string {
	out, _ := exec.CommandContext(ctx, name, args...).Output()
	return string(out)
}

func feed(ctx context.Context, script, name string, args ...string) error {
	if script == "" {
		return nil
	}
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stdin = strings.NewReader(script)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("removing packet rules with %s: %w: %s", name, err, out)
	}
	return nil
}
