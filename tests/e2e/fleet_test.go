package e2e

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"skerry/tests/fixture"
	"skerry/tests/testbed"
)

func TestAFleetIsBuiltUpgradedMendedAndReset(t *testing.T) {
	t.Parallel()
	bed := testbed.InNamespaces(t)
	laptop := bed.Machine("laptop", testbed.Systemd)
	ok(t, os.WriteFile(laptop.Path("/usr/local/bin/skerry"), fixture.Must(os.ReadFile(testbed.Binary(t, "skerry"))), 0o755))
	key := laptop.Shell(`mkdir -p /root/.ssh; ssh-keygen -q -t ed25519 -N '' -f '/root/my %key'; cat '/root/my %key.pub'`)
	var hosts []*testbed.Host
	var known []string
	for _, name := range []string{"a", "b", "c", "agent"} {
		h := bed.Machine(name, testbed.Systemd)
		h.AddUser("ops", []byte(key))
		hosts, known = append(hosts, h), append(known, h.StartSSH())
	}
	a, b, c, agent := hosts[0], hosts[1], hosts[2], hosts[3].Preload()
	servers, clean := hosts[:3], footprint(agent)
	laptop.Write("/root/.ssh/config", fmt.Appendf(nil, "Host second\n  HostName %s\n", b.IP))
	trust := func(lines ...string) { laptop.Write("/root/.ssh/known_hosts", []byte(strings.Join(lines, ""))) }
	write := func(settings string) {
		laptop.Write("/root/fleet.yaml", fmt.Appendf(nil, `ssh: {user: ops, key: "my %%key"}
settings: {disable-agent: true, %s}
hosts:
  - {address: %s, role: server}
  - {address: second, role: server}
  - {address: %s, role: server}
  - {address: %s, role: agent, ssh: {jump: ops@%[2]s}}
`, settings, a.IP, c.IP, agent.IP))
	}
	fleet := func(args ...string) testbed.Result {
		p := laptop.Skerry(append([]string{"fleet", "-f", "/root/fleet.yaml"}, args...)...)
		return p.WaitUpTo(3 * testbed.Patience)
	}

	t.Log("A changed host key, a host that is down or a mistake changes no host")
	write("node-label: tier=old")
	trust(known[0], known[1], strings.Replace(known[0], a.IP.String(), c.IP.String(), 1), known[3])
	b.Shell("systemctl stop sshd")
	fails(t, fleet("apply"), "no host was changed", "second: it cannot be reached", c.IP.String()+": its host key")
	b.Shell("systemctl start sshd")
	trust(known...)
	write("node-labl: x")
	fails(t, fleet("apply"), "line 2", `did you mean "node-label"`)
	write("node-label: tier=old")
	says(t, succeeds(t, fleet("apply", "--dry-run")), "1. "+a.IP.String()+": found", "4. "+agent.IP.String()+": join")
	unchanged(t, agent, clean)
	a.Shell("test ! -e /usr/local/bin/skerry; test ! -e /var/lib/skerry-upload")

	t.Log("A host that fails half-way is named, and a second run finishes the job")
	c.BlockPort(c.PeerPort)
	fails(t, fleet("apply"), "stopped at "+c.IP.String(), "cannot reach this server's etcd peer port")
	c.Heal()
	succeeds(t, fleet("apply"))
	says(t, laptop.Must("kubectl", "--kubeconfig", "/root/fleet.kubeconfig", "get", "nodes", "--show-labels"), "agent", " Ready ", "tier=old")
	pids := func() (all []string) {
		for _, h := range hosts {
			all = append(all, mainPID(h))
		}
		return all
	}
	before := pids()
	says(t, succeeds(t, fleet("apply")), "Every host is as the file says")
	same(t, "the processes", pids(), before)

	t.Log("An upgrade under load loses nothing")
	binary, version := nextBuild(t, laptop)
	laptop.Write("/root/next", binary)
	write("debug: false")
	for _, h := range servers {
		h.Kubeconfig = h.DataDir + "/skerry.yaml"
	}
	a.Apply(strings.Replace(webDeployment, "replicas: 3", "replicas: 1", 1))
	a.Must("kubectl", "rollout", "status", "deployment/web")
	drained := agent.Containers()
	load := testbed.StartLoad(servers...)
	says(t, succeeds(t, fleet("apply", "--binary", "/root/next")), "take a snapshot", "drain and restart (a new binary, new settings)")
	load.AwaitWrites(c, 1, time.Now())
	if lost := load.Lost(a); len(lost) > 0 {
		t.Errorf("%d of %d acknowledged writes are lost", len(lost), len(load.Acked()))
	}
	t.Logf("%d writes were acknowledged", len(load.Acked()))
	if status := succeeds(t, fleet("status")); strings.Count(status, version) != len(hosts) {
		t.Errorf("the fleet is\n%s", status)
	}
	a.Must("kubectl", "rollout", "status", "deployment/web")
	if slices.Contains(agent.Containers(), drained[0]) {
		t.Error("the agent was not drained")
	}
	says(t, a.Must("etcd-snapshot", "list"), "before-fleet-apply")
	if a.NodeObject("agent").Spec.Unschedulable || strings.Contains(string(agent.Read(agent.ConfigFile)), "node-label") {
		t.Errorf("the agent is still cordoned, or has a setting that left the file:\n%s", agent.Read(agent.ConfigFile))
	}

	t.Log("A first host that was wiped joins, and founds nothing")
	id := b.Status().ClusterID
	a.Shell("systemctl stop skerry; rm -r /var/lib/skerry; systemctl start --no-block skerry")
	a.AwaitOutput("no new one is founded", "/usr/bin/journalctl", "-u", "skerry")
	if r := fleet("status"); r.Code != 1 || strings.Count(r.Stdout, " ready\n") != len(hosts)-1 {
		t.Errorf("the status is %+v", r)
	}
	succeeds(t, fleet("apply", "--binary", "/root/next"))
	same(t, "the cluster", []string{a.Status().ClusterID}, []string{id})

	t.Log("Reset ends it, and only after that is another founded")
	kubeconfig := laptop.Read("/root/fleet.kubeconfig")
	succeeds(t, fleet("reset", "--yes"))
	unchanged(t, agent, clean)
	says(t, a.Shell("test ! -e /usr/local/bin/skerry; ls /var/lib/skerry/server/db/snapshots"), "uninstall-a-")
	laptop.Shell("test ! -e /root/fleet.kubeconfig")
	laptop.Write("/root/fleet.kubeconfig", kubeconfig)
	fails(t, fleet("apply"), "a second one is never founded")
}
