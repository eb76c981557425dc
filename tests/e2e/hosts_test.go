package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	corev1 "k8s.io/api/core/v1"

	"skerry/tests/testbed"
)

type diagnosis struct {
	Healthy bool
	Checks  []struct{ Check, Result, Detail, Remedy string }
}

// doctor returns how one check came out, as "result: detail; remedy".
func doctor(t *testing.T, h *testbed.Host, check string, args ...string) string {
	t.Helper()
	r := h.Run(append([]string{"doctor", "-o", "json"}, args...)...)
	var d diagnosis
	if err := json.Unmarshal([]byte(r.Stdout), &d); err != nil || d.Healthy != (r.Code == 0) {
		t.Fatalf("doctor gave %+v", r)
	}
	for _, c := range d.Checks {
		if c.Check == check {
			return fmt.Sprintf("%s: %s; %s", c.Result, c.Detail, c.Remedy)
		}
	}
	t.Fatalf("doctor has no check %q: %s", check, r.Stdout)
	return ""
}

// hide makes a program fail on the host, as if it were not installed.
func hide(h *testbed.Host, programs ...string) {
	for _, name := range programs {
		h.Shell(`ln -sf /bin/false /usr/local/sbin/"$1"`, name)
	}
}

func TestAnUnfitHostIsToldTheRemedy(t *testing.T) {
	t.Parallel()
	bed := testbed.InNamespaces(t)
	h := bed.Node("h")
	says(t, doctor(t, h, "cgroups"), "ok: ")
	if len(h.Fingerprint()) > 0 {
		t.Errorf("doctor wrote %v", h.Fingerprint())
	}

	says(t, h.Refused("server", "--cluster-cidr", "10.96.0.0/14"), "pod range 10.96.0.0/14", "network 10.99.0.0/24", "--cluster-cidr")
	h.Shell("ip route add 10.50.8.0/24 via 10.99.0.1")
	says(t, h.Refused("server", "--service-cidr", "10.50.0.0/16"), "Service range 10.50.0.0/16", "network 10.50.8.0/24")
	says(t, h.Refused("server", "--cluster-cidr", "10.42.0.0/16,fd00::/56"), "dual-stack clusters are not supported")
	says(t, h.Refused("server", "--kubelet-arg", "max-podz=3"), `did you mean "max-pods"`)
	says(t, h.Refused("server", "--kube-proxy-arg", "kubeconfig=/x"), "managed by skerry")
	says(t, h.Refused("server", "--node-label", "node-role.kubernetes.io/worker=true"), "kubectl label node")
	says(t, h.Refused("config", "check", "--default-runtime", "kata"), "none of this host's runtimes")
	h.Write("agent/etc/kubelet.conf.d/10-pods.conf", []byte("maxPodz: 3\n"))
	says(t, h.Refused("config", "check"), "10-pods.conf", "maxPodz")
	h.Delete("agent")

	h.Write("/etc/ufw/ufw.conf", []byte("ENABLED=yes\n"))
	says(t, doctor(t, h, "firewall"), "warning: ufw", "ufw allow from 10.42.0.0/16")
	h.Write("/etc/ufw/user.rules", []byte("-A ufw-user-input -s 10.42.0.0/16 -j ACCEPT\n"))
	says(t, doctor(t, h, "firewall"), "ok: ")
	h.Write("/run/firewalld.pid", []byte("1\n"))
	says(t, doctor(t, h, "firewall"), "warning: firewalld", "--zone=trusted --add-source=10.42.0.0/16")

	taken := h.Listen(10250)
	says(t, doctor(t, h, "ports"), "failed: TCP port 10250", "--kubelet-arg port")
	ok(t, taken.Close())
	h.Shell("mkdir /run/small; mount -t tmpfs -o size=20m tmpfs /run/small")
	says(t, doctor(t, h, "disk", "--data-dir", "/run/small/data"), "failed: ", "20 MiB free", "make room")
	hide(h, "nft", "iptables")
	says(t, doctor(t, h, "programs"), "failed: ", "install the nftables or the iptables package")
	h.Shell("rm /usr/local/sbin/nft")

	t.Log("With no memory cgroup an agent is refused, and a server runs its control plane")
	h.Shell(`cd /sys/fs/cgroup; if [ -d memory ]; then umount memory; else sed 's/ *memory//' cgroup.controllers >/run/controllers; mount --bind /run/controllers cgroup.controllers; fi`)
	says(t, doctor(t, h, "cgroups"), "failed: the memory cgroup", "cgroup_enable=memory")
	says(t, h.Refused("agent", "--server", h.URL(), "--token", shortToken), "cgroup_enable=memory")
	h.Start()
	h.AwaitReady()
	h.Server.AwaitLog("This server runs no node: the memory cgroup is turned off")

	t.Log("A host whose network the cluster's range overlaps joins neither as an agent nor as a server")
	other := bed.Node("other")
	other.Shell("ip address add 10.42.7.1/24 dev eth0")
	for _, command := range []string{"agent", "server"} {
		says(t, other.Refused(command, "--server", h.URL(), "--token", h.Token()), "pod range 10.42.0.0/16", "network 10.42.7.0/24")
	}
	if said := strings.Count(h.Server.Log(), "runs no node"); said != 1 {
		t.Errorf("the server said %d times that it runs no node", said)
	}
}

func gzipped(t *testing.T, data []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, err := w.Write(data)
	ok(t, err)
	ok(t, w.Close())
	return out.Bytes()
}

func zstded(t *testing.T, data []byte) []byte {
	w, err := zstd.NewWriter(nil)
	ok(t, err)
	return w.EncodeAll(data, nil)
}

// An old host, and one that its owner has made their own.
func TestNodesFitThemselvesToTheirHosts(t *testing.T) {
	t.Parallel()
	bed := testbed.InNamespaces(t)
	a, b, office := bed.Node("a").Preload(), bed.Node("b").Preload(), bed.Host("office")

	// a has only iptables, swap, and a resolver of its own on port 53 that its resolv.conf names.
	hide(a, "nft")
	a.Shell(`printf 'Filename Type Size Used Priority\n/swapfile file 1048572 0 -2\n' >/run/swaps; mount --bind /run/swaps /proc/swaps`)
	a.Resolver("0.0.0.0", "outside.example.", "192.0.2.1")
	a.Write("/etc/resolv.conf", []byte("nameserver 127.0.0.1\noptions edns0\n"))
	office.Resolver(office.IP.String(), "printer.office.", "192.0.2.2")
	// b has only nft, crun, drop-ins as Windows saves them, and files that are broken.
	hide(b, "iptables")
	b.Write("/usr/local/bin/crun", []byte("#!/bin/sh\ntouch /run/crun-was-used\nexec /var/lib/skerry/bin/current/runc \"$@\"\n"))
	b.Shell("chmod +x /usr/local/bin/crun")
	b.Write("agent/etc/kubelet.conf.d/10-pods.conf", []byte("\ufeffmaxPods: 17\r\n"))
	b.Write("agent/etc/containerd/config.toml.d/10-log.toml", []byte("\ufeffversion = 3\r\n[plugins.'io.containerd.cri.v1.runtime']\r\nmax_container_log_line_size = 4321\r\n"))
	b.Write("/etc/skerry/registries.yaml", []byte("mirrors:\n  docker.io:\n    rewrite: {a: b}\n"))
	b.Write("agent/images/a-cut.tar", testbed.Archive(t, "images.test/cut:1")[:50000])
	b.Write("agent/images/first.tar.gz", gzipped(t, testbed.Archive(t, "images.test/gz:1")))

	a.Start("--flannel-backend", "host-gw", "--kubelet-arg", "max-pods=19")
	a.AwaitReady()
	b.JoinAsAgent(a, "--snapshotter", "native")
	a.AwaitNode()
	b.AwaitNode()
	says(t, doctor(t, a, "programs"), "through iptables")
	says(t, b.Server.Log(), "registries.yaml, line 3: rewrite is not supported", "Could not import /var/lib/skerry/agent/images/a-cut.tar", "Imported images.test/gz:1")
	for name, pods := range map[string]int64{"a": 19, "b": 17} {
		if got := a.NodeObject(name).Status.Capacity.Pods().Value(); got != pods {
			t.Errorf("%s takes %d pods", name, got)
		}
	}
	says(t, b.Must("crictl", "info"), `"maxContainerLogLineSize": 4321`)

	t.Log("Pods reach each other with host-gw, whichever firewall their hosts have")
	a.AwaitSkerry("crun", "kubectl", "get", "runtimeclass")
	b.Write("agent/images/later.tar.zst", zstded(t, testbed.Archive(t, "images.test/zst:1")))
	b.Server.AwaitLog("Imported images.test/zst:1")
	onA, onB, own := testbed.Pod("on-a", "a", web), testbed.Pod("on-b", "b", web), testbed.Pod("own-dns", "a", "sleep 1d")
	onB.Spec.RuntimeClassName, onB.Spec.Containers[0].Image, own.Spec.DNSPolicy = new("crun"), "images.test/zst:1", corev1.DNSDefault
	onA.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 8080, HostPort: 8081}}
	for _, pod := range []*corev1.Pod{onA, onB, own} {
		a.Create(pod)
		a.Must("kubectl", "expose", "pod", pod.Name, "--port", "8080")
	}
	a.InPod("on-a", fetch("on-b:8080"), "on-b")
	a.InPod("on-b", fetch("on-a:8080"), "on-a")
	get(t, office, fmt.Sprintf("http://%s:8081", a.IP), "on-a")
	b.Read("/run/crun-was-used")
	says(t, b.Shell("ip route"), "via "+a.IP.String())

	t.Log("Outside names resolve through a loopback stub, and stub domains through coredns-custom")
	for _, pod := range []string{"on-a", "own-dns"} {
		a.InPod(pod, "nslookup -type=a outside.example", "192.0.2.1")
	}
	a.Must("kubectl", "-n", "kube-system", "create", "configmap", "coredns-custom", "--from-literal", "broken.server=broken.test:53 {\n  forward\n}",
		"--from-literal", fmt.Sprintf("office.server=office:53 {\n  errors\n  cache 30\n  forward . %s\n}", office.IP),
		"--from-literal", "names.override=hosts {\n  192.0.2.3 nas.home\n  fallthrough\n}")
	for _, pod := range []string{"on-a", "on-b"} {
		a.InPod(pod, "nslookup -type=a printer.office", "192.0.2.2")
		a.InPod(pod, "nslookup -type=a nas.home", "192.0.2.3")
		a.InPod(pod, "nslookup -type=a kubernetes.default.svc.cluster.local", "10.43.0.1")
	}
	b.Server.AwaitLog("Leaving out the key broken.server")

	t.Log("Disk pressure collects an image whose archive is gone, and no other")
	b.Write("agent/images/gone.tar", testbed.Archive(t, "images.test/gone:1"))
	b.Server.AwaitLog("Imported images.test/gone:1")
	b.Write("agent/images/twice.tar", testbed.Archive(t, "images.test/gz:1"))
	b.Server.AwaitLog("twice.tar")
	b.Stop()
	b.Delete("agent/images/gone.tar")
	b.Delete("agent/images/twice.tar")
	b.Write("agent/etc/kubelet.conf.d/20-full.conf", []byte("{evictionHard: {nodefs.available: 99.99%, imagefs.available: 99.99%}, imageMinimumGCAge: 1s}"))
	b.Restart()
	testbed.Eventually(t, "the kubelet collects the image", func() error {
		if images := b.AwaitSkerry("", "crictl", "images"); strings.Contains(images, "images.test/gone") {
			return fmt.Errorf("there are still\n%s", images)
		}
		return nil
	})
	says(t, b.Must("crictl", "images"), "skerry.invalid/pause", "images.test/gz", "images.test/zst", "images.test/busybox")
	if strings.Contains(b.Server.Log(), "Imported") {
		t.Errorf("a restart imported again:\n%s", b.Server.Log())
	}
	quiet(t, a)
}

func TestOwnRuntimeNetworkAndDNS(t *testing.T) {
	t.Parallel()
	bed := testbed.InNamespaces(t)
	a, b := bed.Node("a").Preload(), bed.Node("b")
	a.Start("--flannel-backend", "none")
	a.AwaitReady()

	t.Log("With no CNI the DNS already serves")
	a.AwaitOutput("10.43.0.1\n", "/usr/bin/env", "busybox", "nslookup", "-type=a", "kubernetes.default.svc.cluster.local", "10.43.0.10")

	t.Log("The user's own runtime is waited for")
	const socket = "/run/own/containerd.sock"
	b.JoinAsAgent(a, "--container-runtime-endpoint", "unix://"+socket)
	b.Server.AwaitLog("Waiting for the container runtime at " + socket)
	b.Write("/etc/containerd/config.toml", []byte(`version = 3
[plugins.'io.containerd.cri.v1.images'.pinned_images]
sandbox = 'skerry.invalid/pause:builtin'
[plugins.'io.containerd.cri.v1.runtime']
restrict_oom_score_adj = true
disable_apparmor = true
`))
	b.Exec("/bin/sh", "-c", `PATH=/var/lib/skerry/bin/current:$PATH exec containerd --address "$1"`, "sh", socket)
	a.Must("ctr", "images", "export", "/run/images.tar", "skerry.invalid/pause:builtin", testbed.Image)
	b.Write("/run/images.tar", a.Read("/run/images.tar"))
	b.AwaitSkerry("", "ctr", "images", "import", "/run/images.tar")

	t.Log("The user's own CNI finds the usual paths")
	for i, h := range []*testbed.Host{a, b} {
		h.Write("/etc/cni/net.d/10-own.conflist", fmt.Appendf(nil,
			`{"cniVersion": "1.0.0", "name": "own", "plugins": [{"type": "bridge", "bridge": "own0", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "10.42.%d.0/24"}}]}`, 100+i))
		h.AwaitNode()
		pod := a.RunPod(testbed.Pod("on-"+h.Name, h.Name, "sleep 1d"))
		says(t, pod.Status.PodIP, fmt.Sprintf("10.42.%d.", 100+i))
		a.InPod(pod.Name, "nslookup -type=a kubernetes.default.svc.cluster.local", "10.43.0.1\n")
		h.Shell(`test -x /opt/cni/bin/portmap; test -d /var/lib/kubelet/pods/"$1"; test -d /var/lib/kubelet/plugins_registry; ! ip link show flannel.1`, string(pod.UID))
	}

	t.Log("--disable coredns on one server ends the DNS of every node, and the user's file takes its place")
	a.Write("server/manifests/coredns.yaml", []byte(`{apiVersion: v1, kind: Service, metadata: {name: kube-dns, namespace: kube-system},
  spec: {clusterIP: 10.43.0.10, selector: {k8s-app: kube-dns}, ports: [{name: dns, port: 53, protocol: UDP}]}}`))
	a.Stop()
	a.Start("--disable", "coredns")
	b.Server.AwaitLog("The cluster has turned coredns on or off")
	for _, h := range []*testbed.Host{a, b} {
		h.AwaitOutput("none", "/bin/sh", "-c", `ss -Hlun 'sport = :10053' | grep . || echo none`)
	}
	a.AwaitSkerry("k8s-app=kube-dns", "kubectl", "-n", "kube-system", "get", "service", "kube-dns", "-o", "wide")
	awaitGone(t, a, "-n", "kube-system", "endpointslice/kube-dns-nodes")
	a.InPod("on-b", "echo running", "running")
}
