package e2e

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"skerry/tests/fixture"
	"skerry/tests/testbed"
)

// nextBuild is bin/skerry under another version of the same length.
func nextBuild(t *testing.T, h *testbed.Host) (binary []byte, version string) {
	t.Helper()
	current := strings.Fields(h.Must("--version"))[2]
	version = "v9" + strings.Repeat("9", len(current)-2)
	return bytes.ReplaceAll(fixture.Must(os.ReadFile(testbed.Binary(t, "skerry"))), []byte(current), []byte(version)), version
}

// site is a web server with releases, as `make release` lays them out.
type site struct {
	url   string
	files sync.Map
}

func newSite(t *testing.T, bed *testbed.Bed) *site {
	listener := bed.Host("web").Listen(80)
	s := &site{url: "http://" + listener.Addr().String()}
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if data, found := s.files.Load(r.URL.Path); found {
			_, _ = w.Write(data.([]byte))
		} else {
			http.NotFound(w, r)
		}
	})}}
	server.Start()
	t.Cleanup(server.Close)
	script := fixture.Must(os.ReadFile("../../install.sh"))
	s.files.Store("/install.sh", bytes.Replace(script, []byte("releases=''"), []byte("releases='"+s.url+"'"), 1))
	s.publish("v1", fixture.Must(os.ReadFile(testbed.Binary(t, "skerry"))))
	return s
}

const download = "skerry-linux-" + runtime.GOARCH + ".gz"

func (s *site) publish(version string, binary []byte) {
	var packed bytes.Buffer
	w := fixture.Must(gzip.NewWriterLevel(&packed, gzip.NoCompression))
	fixture.Must(w.Write(binary))
	_ = w.Close() // it writes to memory
	s.files.Store("/"+version+"/"+download, packed.Bytes())
	s.files.Store("/"+version+"/sha256sums.txt", fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(packed.Bytes()), download))
	s.files.Store("/latest", []byte(version+"\n"))
}

func (s *site) pipe(rest string) string { return "curl -fsS " + s.url + "/install.sh | " + rest }

// typed runs a line as a user would type it.
func typed(h *testbed.Host, user, line string) testbed.Result {
	return h.Exec("/usr/bin/setpriv", "--reuid", user, "--regid", user, "--init-groups", "sh", "-c", "cd /tmp; "+line).Wait()
}

func succeeds(t *testing.T, r testbed.Result) string {
	t.Helper()
	if r.Code != 0 {
		t.Fatalf("it exited with %d:\n%s%s", r.Code, r.Stdout, r.Stderr)
	}
	return r.Stdout + r.Stderr
}

func fails(t *testing.T, r testbed.Result, parts ...string) {
	t.Helper()
	if r.Code == 0 {
		t.Fatalf("it succeeded:\n%s%s", r.Stdout, r.Stderr)
	}
	says(t, r.Stderr, parts...)
}

// footprint is the host's processes, mounts, links, routes and packet rules, and its files outside /var/lib.
func footprint(h *testbed.Host) string {
	return h.Shell(`ps -eo stat=,comm= | grep -v '^Z' | grep -E 'skerry|containerd|pause|supervise' || true
		cut -d' ' -f5 /proc/self/mountinfo | grep -vx /run/netns | sort; ls /sys/class/net; ip route
		nft list tables | grep -Ev ' (filter|nat|mangle)$' || true; { iptables-save; ip6tables-save; } | grep -E '^-A|^:.* - ' || true
		find /usr/local /etc/systemd/system /etc/init.d /etc/runlevels /var/tmp ! -type d | sort; ls -d /etc/skerry /run/skerry /var/lib/kubelet 2>/dev/null || true`)
}

func unchanged(t *testing.T, h *testbed.Host, before string) {
	t.Helper()
	if after := footprint(h); after != before {
		t.Errorf("%s had\n%s\nand has\n%s", h.Label, before, after)
	}
}

func mainPID(h *testbed.Host) string { return h.Shell("systemctl show -p MainPID --value skerry") }

// polite writes down that it was asked to stop, and that it still had its network and its volume then.
func polite(name, node string) *corev1.Pod {
	pod := testbed.Pod(name, node, `trap 'sleep 1; ping -c1 -W2 10.99.0.1 && echo stopped >>/out/log; exit' TERM; touch /tmp/up; while :; do sleep 1 & wait; done`)
	pod.Spec.TerminationGracePeriodSeconds = new(int64(20))
	pod.Spec.Volumes = []corev1.Volume{{Name: "out", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: "/opt"}}}}
	c := &pod.Spec.Containers[0]
	c.VolumeMounts, c.Ports = []corev1.VolumeMount{{Name: "out", MountPath: "/out"}}, []corev1.ContainerPort{{ContainerPort: 80, HostPort: 8081}}
	return pod
}

func TestTheScriptInstallsUpgradesAndUninstalls(t *testing.T) {
	t.Parallel()
	bed := testbed.InNamespaces(t)
	web, h := newSite(t, bed), bed.Machine("a", testbed.Systemd)
	h.AddUser("ann", nil)
	h.Shell(`nft add table ip mine; iptables -A FORWARD -m comment --comment mine -j ACCEPT`)
	clean := footprint(h)

	t.Log("Bad downloads and bad settings change nothing")
	script, _ := web.files.Load("/install.sh")
	for _, cut := range []int{3, 12, 40, 2000} {
		typed(h, "root", web.pipe(fmt.Sprintf("head -c %d | sh -", len(script.([]byte))-cut)))
	}
	sums, _ := web.files.Load("/v1/sha256sums.txt")
	web.files.Store("/v2/sha256sums.txt", sums)
	web.files.Store("/v2/"+download, []byte("<html>Gateway timeout</html>"))
	web.files.Store("/v3/sha256sums.txt", []byte("<html>Log in</html>"))
	for version, want := range map[string]string{"2": "does not have the SHA-256", "v3": "lists no build", "v4": "could not download", "'$(id)'": "names a version"} {
		fails(t, typed(h, "ann", web.pipe("INSTALL_SKERRY_VERSION="+version+" sh -")), want)
	}
	fails(t, typed(h, "ann", web.pipe("sh -s - server --cluster-cidr 10.99.0.0/16")), "overlaps this host's network")
	unchanged(t, h, clean)

	t.Log("One line gives a Ready node, and values arrive as typed")
	const password, dir = `a "b" 'c' $HOME %n \x; $(touch /opt/run) #0123`, `/var/lib/snap shots/%h $x`
	h.Preload().Write("/etc/skerry/config.yaml", []byte("# Mine.\r\nnode-label: [own=yes]\r\n"))
	h.Setenv("PASSWORD", password)
	h.Setenv("INSTALL_SKERRY_EXEC", "server --etcd-snapshot-dir '"+dir+"'")
	says(t, succeeds(t, typed(h, "ann", web.pipe(`SKERRY_TOKEN="$PASSWORD" sh -s - --cluster-init`))), "The server is ready")
	h.Setenv("INSTALL_SKERRY_EXEC", "")
	says(t, h.Shell("kubectl get node a --show-labels"), " Ready ", "own=yes")
	says(t, h.Token(), ":server:"+password)
	says(t, h.Must("etcd-snapshot", "save"), "snap")
	says(t, string(h.Read(h.ConfigFile)), "# Mine.")
	if got := h.Shell(`ls "$1" | wc -l; stat -c %a /etc/skerry/token; grep -rlF '#0123' /etc/skerry /etc/systemd; ls /opt; systemd-analyze verify skerry.service 2>&1`, dir); got != "1\n600\n/etc/skerry/token\n" {
		t.Errorf("the host has\n%s", got)
	}
	says(t, h.Must("doctor"), "with the systemd driver")
	pod := h.RunPod(polite("polite", "a"))
	containers, pid := h.Containers(), mainPID(h)

	t.Log("With no variables, a second run restarts nothing, and an upgrade no pod")
	says(t, succeeds(t, typed(h, "ann", web.pipe("sh -"))), "not restarted")
	same(t, "the process", []string{mainPID(h)}, []string{pid})
	binary, version := nextBuild(t, h)
	web.publish(version, binary)
	record := h.Read("server/local.json")
	for last, want := range map[string]string{"v1.20.0": "skips a minor version", "v1.99.0": "newer skerry"} {
		h.Write("server/local.json", regexp.MustCompile(`"kubernetes":"[^"]*"`).ReplaceAll(record, []byte(`"kubernetes":"`+last+`"`)))
		fails(t, typed(h, "root", web.pipe("sh -")), want)
	}
	h.Write("server/local.json", record)
	fails(t, h.Run("service", "install", "agent"), "cannot become agent")
	fails(t, h.Run("service", "install", "--data-dir", "/var/lib/other"), "move the directory")
	if strings.Contains(h.Must("--version"), version) {
		t.Error("an upgrade that was refused replaced the binary")
	}
	succeeds(t, typed(h, "ann", web.pipe("sh -")))
	says(t, h.Must("status", "--wait", "3m"), version)
	says(t, h.Token(), password)
	same(t, "the containers", h.Containers(), containers)

	t.Log("A reboot stops pods gracefully, waits for no dead mount, and brings the node back")
	h.InPod("polite", "ls /tmp", "up")
	h.Exec("/bin/sh", "-ec", `dir=/var/lib/kubelet/pods/$1/volumes/kubernetes.io~nfs/dead; mkdir -p "$dir"; exec 3<>/dev/fuse
		mount -i -t fuse -o fd=3,rootmode=40000,user_id=0,group_id=0 dead "$dir"; echo mounted >&2; exec sleep 1d`, "sh", string(pod.UID)).AwaitLog("mounted")
	h.Reboot()
	same(t, "what the pod wrote", []string{string(h.Read("/opt/log"))}, []string{"stopped\n"})
	h.Shell(`nft add table ip mine; iptables -A FORWARD -m comment --comment mine -j ACCEPT`)
	h.AwaitSkerry("", "status")
	h.InPod("polite", "ls /tmp", "up")

	t.Log("Uninstalling leaves only what is precious, and deletes through no mount")
	h.Write("storage/volume/data", []byte("mine"))
	h.Shell(`mkdir -p /opt/photos /var/lib/skerry/agent/photos; touch /opt/photos/1; mount --bind /opt/photos /var/lib/skerry/agent/photos`)
	token := h.Token()
	fails(t, typed(h, "ann", "skerry-uninstall.sh"), "add --yes")
	fails(t, typed(h, "ann", "skerry-uninstall.sh --yes --data-dir /opt"), "service uses /var/lib/skerry")
	record = h.Read("server/local.json")
	h.Write("server/local.json", nil)
	fails(t, typed(h, "ann", "skerry-uninstall.sh --yes"), "nothing was removed", "local.json")
	h.Write("server/local.json", record)
	h.Write(h.ConfigFile, []byte("a typo: that must not block the way out"))
	says(t, succeeds(t, typed(h, "ann", "skerry-uninstall.sh --yes")), "saved the snapshot", "Left /var/lib/skerry/agent/photos")
	h.Shell("umount /var/lib/skerry/agent/photos; test -e /opt/photos/1; test -s /var/lib/skerry/storage/volume/data; test ! -e /var/lib/skerry/server")
	says(t, h.Shell(`cat /var/lib/skerry/token-*; ls "$1"`, dir), token, "on-demand-a-", "uninstall-a-")
	unchanged(t, h, clean)
}

// forward is a load balancer that takes the servers in turn.
func forward(t *testing.T, lb *testbed.Host, servers ...*testbed.Host) {
	listener := lb.Listen(443)
	go func() {
		for turn := 0; ; turn++ {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer client.Close()
				if server, err := lb.Dial(t.Context(), "tcp", strings.TrimPrefix(servers[turn%len(servers)].URL(), "https://")); err == nil {
					go func() { _, _ = io.Copy(server, client); _ = server.Close() }()
					_, _ = io.Copy(client, server)
				}
			}()
		}
	}()
}

func TestTheJoinLineAddsAServerAndAnAgent(t *testing.T) {
	t.Parallel()
	bed := testbed.InNamespaces(t)
	a, b, agent, lb := bed.Cluster("a")[0], bed.Machine("b", testbed.Systemd), bed.Machine("agent", testbed.OpenRC), bed.Host("lb")
	cleanB, cleanAgent := footprint(b), footprint(agent)
	for path, want := range map[string]int{"/install.sh": 200, "/v1-skerry/release/sha256sums.txt": 401, "/v1-skerry/release/skerry-linux-" + runtime.GOARCH: 401} {
		if code, _ := call(t, a, "GET", path, nil); code != want {
			t.Errorf("%s answers a stranger with %d", path, code)
		}
	}

	t.Log("A server with no node runs as a user of its own, also after root has saved a snapshot")
	line := strings.TrimSpace(a.Must("token", "join-command", "--role", "server"))
	says(t, typed(b, "root", strings.Replace(line, "sha256//", "sha256//A", 1)).Stderr, "public key does not match")
	unchanged(t, b, cleanB)
	succeeds(t, typed(b, "root", line+" --disable-agent"))
	says(t, b.Shell(`ps -o user= -p $(systemctl show -p MainPID --value skerry); test -r /etc/skerry/skerry.yaml; systemd-analyze verify skerry.service`), "skerry")
	b.Must("etcd-snapshot", "save")
	says(t, a.Must("status", "--wait", "3m", "-o", "json"), `"name": "b"`)

	t.Log("An agent joins through a load balancer, under OpenRC, with only iptables")
	forward(t, lb, a, b)
	agent.Preload().Shell("mv /usr/sbin/nft /usr/sbin/nft.off")
	line = strings.TrimSpace(b.Must("token", "join-command", "--url", "https://"+lb.IP.String()))
	if strings.Contains(line, passwordOf(a.Token())) || strings.Contains(line, passwordOf(a.AgentToken())) {
		t.Errorf("an agent's line has a token that lasts: %s", line)
	}
	fails(t, typed(agent, "root", line+" --node-name a"), "name of a server", "/var/log/skerry.log")
	says(t, succeeds(t, typed(agent, "root", line+" --node-name agent")), "The agent is ready")
	a.RunPod(polite("polite", "agent"))
	containers := agent.Containers()
	says(t, succeeds(t, agent.Run("service", "install", "--node-label", "x=y")), "Starting the agent")
	same(t, "the containers", agent.Containers(), containers)
	agent.Reboot()
	same(t, "what the pod wrote", []string{string(agent.Read("/opt/log"))}, []string{"stopped\n"})
	a.InPod("polite", "ls /tmp", "up")

	t.Log("Killing all works without the runtime too")
	agent.Shell("mv /var/lib/skerry/bin/current/containerd /opt; printf '#!/bin/sh\nexit 1' >/var/lib/skerry/bin/current/containerd; skerry-killall.sh; test -s /var/lib/skerry/agent/tls/node.key")
	says(t, agent.Shell("skerry-uninstall.sh --yes --purge; test ! -e /var/lib/skerry; mv /usr/sbin/nft.off /usr/sbin/nft"), "delete node agent")
	unchanged(t, agent, cleanAgent)

	t.Log("A server leaves etcd first, so the other of two keeps its quorum")
	says(t, b.Shell("skerry-uninstall.sh --yes; ls /var/lib/skerry/server/db/snapshots; ! id skerry"), "b has left the cluster", "on-demand-b-")
	testbed.AwaitHealthy(a)
	unchanged(t, b, cleanB)
}

func TestTheScriptLeavesOutWhatItIsToldTo(t *testing.T) {
	t.Parallel()
	bed := testbed.InNamespaces(t)
	web, h := newSite(t, bed), bed.Machine("image", testbed.Systemd)
	h.AddUser("ann", nil)
	clean := footprint(h)

	t.Log("Into a user's own directory, it needs no root and leaves the host's kubectl")
	h.Shell("mv /usr/bin/sudo /opt; ln -s /bin/true /usr/bin/kubectl")
	succeeds(t, typed(h, "ann", web.pipe("INSTALL_SKERRY_SKIP_SERVICE=true INSTALL_SKERRY_BIN_DIR=/home/ann/bin sh -")))
	same(t, "the programs", strings.Fields(h.Shell("ls /home/ann/bin")), []string{"crictl", "skerry", "skerry-killall.sh", "skerry-uninstall.sh"})
	unchanged(t, h, clean)

	t.Log("An image gets the binary that is there, and no service")
	h.Shell("mkdir /opt/bin; mv /home/ann/bin/skerry /opt/bin")
	h.Setenv("INSTALL_SKERRY_SKIP_DOWNLOAD", "true")
	h.Setenv("INSTALL_SKERRY_BIN_DIR", "/opt/bin")
	fails(t, typed(h, "ann", web.pipe("sh -")), "neither sudo nor doas")
	says(t, succeeds(t, typed(h, "root", web.pipe("INSTALL_SKERRY_SKIP_SERVICE=true sh -"))), "with no service")
	h.Shell("test ! -e /etc/systemd/system/skerry.service")

	t.Log("A URL with no role makes it an agent")
	succeeds(t, typed(h, "root", web.pipe("INSTALL_SKERRY_SKIP_START=true INSTALL_SKERRY_SKIP_ENABLE=true SKERRY_URL=https://10.99.0.1:6443 SKERRY_TOKEN=secret sh -")))
	says(t, h.Shell("systemctl show -p ExecStart,ActiveState,UnitFileState skerry"), "/opt/bin/skerry agent", "=inactive", "=disabled")
	h.Shell("/opt/bin/skerry-uninstall.sh --yes; rmdir /opt/bin")
	unchanged(t, h, clean)
}
