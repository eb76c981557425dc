package testbed

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skerry/pkg/node/nodestate"
	"skerry/pkg/shell"
)

// sharedSysctls are those that a kubelet writes, and that no namespace covers.
const sharedSysctls = "vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops kernel/keys/root_maxkeys kernel/keys/root_maxbytes"

// nodeSetup keeps a kubelet, a runtime and their pods from touching the machine: its directories,
// its kernel modules' settings, and the sysctls that no namespace covers. $3 is the host's disk.
const nodeSetup = `
	mkdir "$3/.log" "$3/.opt" /run/local /run/local-work /run/sysctl
	mount --bind /var/lib/.log /var/log
	mount --bind /var/lib/.opt /opt
	mount -t overlay overlay -o lowerdir=/usr/local,upperdir=/run/local,workdir=/run/local-work /usr/local
	rm -rf /etc/resolv.conf /etc/cni /etc/containerd /etc/crictl.yaml /etc/ufw
	echo "nameserver ` + gateway + `" >/etc/resolv.conf
	for name in ` + sharedSysctls + `; do
		[ -e /proc/sys/$name ] || continue
		cat /proc/sys/$name >/run/sysctl/${name##*/}
		mount --bind /run/sysctl/${name##*/} /proc/sys/$name
	done
	umount -l /sys
	mount -t sysfs sysfs /sys
	mount -o remount,bind,ro /sys
`

// Node adds an empty machine that may run a node. The bed must be of InNamespaces.
func (b *Bed) Node(name string) *Host { return b.NodeNamed(name, name) }

// NodeNamed is Node for a host name that differs from what the test's log calls it.
func (b *Bed) NodeNamed(label, hostname string) *Host {
	b.t.Helper()
	if b.hub == nil {
		b.t.Fatal("testbed: only a host of testbed.InNamespaces may run a node")
	}
	own := newCgroups(b.t)
	enter, mount := own.scripts()
	h := b.add(label, hostname, enter+"exec unshare --cgroup sh -ec "+shell.Quote(nodeSetup+mount+"mount --make-rshared /\n"+hold)+` init "$@"`)
	h.ns.cgroups = own
	h.env = slices.DeleteFunc(h.env, func(v string) bool { return v == noNode })
	return h
}

// StartAgent starts `skerry agent`, and does not wait for it.
func (h *Host) StartAgent(args ...string) {
	h.t.Helper()
	if h.ns == nil || len(h.ns.cgroups) == 0 {
		h.t.Fatal("testbed: only a host of Bed.Node may run an agent")
	}
	h.start(append([]string{"agent"}, args...))
}

// JoinAsAgent starts an agent of the server's cluster, with its agent token.
func (h *Host) JoinAsAgent(server *Host, args ...string) {
	h.t.Helper()
	h.StartAgent(append([]string{"--server", server.URL(), "--token", server.AgentToken()}, args...)...)
}

// AgentToken is the cluster's full agent token.
func (h *Host) AgentToken() string {
	h.t.Helper()
	return strings.TrimSpace(string(h.Read("server/agent-token")))
}

// AwaitNode waits until the host's skerry has said that its node takes pods.
func (h *Host) AwaitNode() {
	h.t.Helper()
	h.Server.AwaitLog("is ready for pods")
}

// Shell runs a script on the host, which has to succeed, and returns what it printed.
func (h *Host) Shell(script string, args ...string) string {
	h.t.Helper()
	r := h.Exec("/bin/sh", append([]string{"-ec", script, "sh"}, args...)...).Wait()
	if r.Code != 0 {
		h.t.Fatalf("%s: %s exited with %d:\n%s%s", h.Label, script, r.Code, r.Stdout, r.Stderr)
	}
	return r.Stdout
}

// NodeObject returns the Node of this name, once it is Ready and as want likes it.
func (h *Host) NodeObject(name string, want ...func(*corev1.Node) error) (node *corev1.Node) {
	h.t.Helper()
	nodes := h.Kube().CoreV1().Nodes()
	h.try("the Node "+name+" is as expected", func(ctx context.Context) (err error) {
		if node, err = nodes.Get(ctx, name, metav1.GetOptions{}); err != nil {
			return err
		}
		for _, check := range want {
			if err := check(node); err != nil {
				return err
			}
		}
		if !nodestate.IsReady(node) {
			return fmt.Errorf("it is not Ready: %s", nodestate.Ready(node).Message)
		}
		return nil
	})
	return node
}

// UseOwnBinary gives the host a copy of the binary, whose pages no other host shares.
func (h *Host) UseOwnBinary() {
	h.t.Helper()
	const own = "/var/lib/bin/skerry"
	h.Shell(`mkdir /var/lib/bin; cp "$1" "$2"`, h.binary, own)
	h.binary = own
}
