package e2e

import (
	"bytes"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"skerry/pkg/status"
	"skerry/pkg/token"
	"skerry/tests/testbed"
)

func TestFourServersJoinAtTheSameMoment(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	hosts := bed.Cluster("a")
	for _, name := range []string{"b", "c", "d", "e"} {
		hosts = append(hosts, bed.Host(name))
	}
	for _, h := range hosts[1:] {
		h.Join(hosts[0])
	}
	testbed.AwaitHealthy(hosts...)

	report := hosts[4].Status()
	for i, m := range report.Members {
		if m.Role == status.Learner || !hosts[i].Server.Running() {
			t.Errorf("%s is a %s; running: %t", m.Name, m.Role, hosts[i].Server.Running())
		}
		same(t, "the stamp", hosts[i].Glob("server/db/joined-*"), []string{stampFor(hosts[0].Token())})
	}
	if report.CanLose != 2 {
		t.Errorf("five servers can lose %d", report.CanLose)
	}
	hosts[3].AwaitControllers("web")
}

func TestJoinerThatStartsBeforeTheFounderWaitsForIt(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	a, b := bed.Host("a"), bed.Host("b")
	b.Start("--cluster-init", "--server", a.URL(), "--token", shortToken)
	// It repeats itself every half minute, so the third line comes after a minute.
	testbed.Eventually(t, "b has waited for a minute", func() error {
		if n := strings.Count(b.Server.Log(), "Waiting for "+a.URL()); n < 3 {
			return fmt.Errorf("it has said so %d times", n)
		}
		return nil
	})
	same(t, "b's files while it waits", b.Glob("*"), nil)

	a.Start("--cluster-init", "--token", shortToken)
	testbed.AwaitHealthy(a, b)
	same(t, "the stamp", b.Glob("server/db/joined-*"), []string{stampFor(shortToken)})
}

// The lines that a joiner logs, with --debug, as it passes each step.
var joinSteps = []string{
	"Join: the cluster has accepted this server",
	"Joining the cluster",
	"Join: added as a learner",
	"Join: the member has started",
	"Join: caught up",
	promoted,
}

const promoted = "Join: promoted"

func TestJoinerKilledAtEveryStepFinishesAndNeverCostsQuorum(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	hosts := bed.Cluster("a", "b")
	c := bed.Host("c")
	load := testbed.StartLoad(hosts[0])
	for _, step := range joinSteps {
		c.Join(hosts[0], "--debug")
		c.Server.AwaitLog(step)
		c.Kill()
		load.AwaitWrites(hosts[0], 5, time.Now())
		if work, _ := os.ReadFile(c.Path("server/db/unfinished.json")); step != promoted && (len(work) == 0 && len(c.Glob("server/db/joined-*")) > 0 || bytes.Contains(work, []byte("mayVote"))) {
			// It is past the steps that a restart would log again, so it finishes, and a new join takes the next kill.
			c.Restart()
			testbed.AwaitHealthy(append(hosts, c)...)
			c.Kill()
			hosts[0].Must("member", "remove", "c", "--yes")
			c.Delete(".")
		}
	}
	c.Restart()
	testbed.AwaitHealthy(append(hosts, c)...)
	same(t, "lost writes", load.Lost(c), nil)
}

func TestSecondServerKilledAsItBecomesAVoterReturnsWithoutQuorum(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	a, b := bed.Cluster("a")[0], bed.Host("b")
	b.Join(a, "--debug")
	b.Server.AwaitLog(promoted)
	b.Kill()
	b.Restart()
	testbed.AwaitHealthy(a, b)
}

func TestLearnerThatNeverReturnsDoesNotBlockTheNextJoiner(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	a, gone, c := bed.Cluster("a")[0], bed.Host("gone"), bed.Host("c")
	gone.Join(a, "--debug")
	gone.Server.AwaitLog("Join: added as a learner")
	gone.Kill()
	if m := a.Status().Members; len(m) != 2 || m[1].Role != status.Learner {
		t.Fatalf("expected a learner among %+v", m)
	}
	a.Put("quorum-is-kept")
	says(t, gone.Refused("server", "--server", c.URL(), "--token", "the token of another cluster"), "unfinished join through "+a.URL())

	c.Join(a)
	testbed.AwaitHealthy(a, c)
}

func TestBlockedPeerPortIsNamedAndMembershipIsAsBefore(t *testing.T) {
	t.Parallel()
	bed := testbed.InNamespaces(t)
	a, b := bed.Cluster("a")[0], bed.Host("b")
	before := a.Members()
	b.BlockPort(2380)
	says(t, b.Refused("server", "--server", a.URL(), "--token", a.Token()), b.IP.String()+":2380")
	same(t, "the members", a.Members(), before)

	b.Heal()
	a.BlockPort(2380)
	b.Join(a)
	b.Server.AwaitLog("cannot reach etcd's peer port at " + a.IP.String() + ":2380")
	same(t, "the members", a.Members(), before)
	a.Heal()
	testbed.AwaitHealthy(a, b)
}

func TestLiveMembersNameIsRefusedAndADeadOnesIsTakenOver(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	hosts := bed.Cluster("a", "b", "c")
	a, c := hosts[0], hosts[2]
	a.Put("kept")
	before := a.Members()
	twin := bed.HostNamed("twin", "c")
	says(t, twin.Refused("server", "--server", a.URL(), "--token", a.Token()), "running server named c", "--node-name")
	same(t, "the members", a.Members(), before)
	c.Put("untouched")

	c.Kill()
	twin.Join(a)
	testbed.AwaitHealthy(a, hosts[1], twin)
	if after := a.Members(); after[2] == before[2] || !twin.Has("kept") {
		t.Errorf("the members were %v and are %v", before, after)
	}

	c.Restart()
	says(t, c.Server.Wait().Stderr, "was removed from its cluster")
	testbed.AwaitHealthy(a, hosts[1], twin)
}

func TestEachKindOfBadTokenGetsItsOwnMessageAndHindersNoRetry(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	a, b := bed.Cluster("a")[0], bed.Host("b")
	good := a.Token()
	withPassword := strings.TrimSuffix(good, passwordOf(good))
	for _, c := range []struct{ token, message string }{
		{withPassword + token.NewPassword(), "password is wrong"},
		{"a short token that is wrong", "password is wrong"},
		{"K10" + strings.Repeat("ab", 32) + "::server:" + passwordOf(good), "belongs to another cluster"},
		{good[:40], "cut off"},
		{withPassword, "cut off"},
		{good[:len(good)-5], "cut off"},
		{good[20:], "cut off"},
		{string(a.Read("server/agent-token")), "this is an agent token"},
		{"", "SKERRY_TOKEN is required to join a cluster"},
	} {
		message := b.Refused("server", "--server", a.URL(), "--token", c.token)
		says(t, message, c.message)
		if strings.Contains(message, passwordOf(good)[:20]) {
			t.Errorf("the message quotes the token: %s", message)
		}
	}
	says(t, b.Refused("server", "--cluster-init", "--token", good), "names an existing cluster", "--server", "etcd-snapshot restore")

	b.Setenv("SKERRY_URL", a.URL())
	b.Setenv("SKERRY_TOKEN", passwordOf(good))
	b.Start()
	testbed.AwaitHealthy(a, b)
	same(t, "the stamp", b.Glob("server/db/joined-*"), []string{stampFor(passwordOf(good))})

	b.Stop()
	b.Start("--token", "not this cluster's token at all")
	b.AwaitReady()
	says(t, b.Server.Log(), "is not this cluster's")
	same(t, "the stamp after a wrong token", b.Glob("server/db/joined-*"), []string{stampFor(passwordOf(good))})
	b.Stop()
	b.Start("--token", good)
	b.AwaitReady()
	same(t, "the stamp after the full token", b.Glob("server/db/joined-*"), []string{stampFor(good)})
}

func TestJoinerInheritsClusterWideSettingsOrIsRefusedWithBothValues(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	a, b := bed.Host("a"), bed.Host("b")
	a.Start("--cluster-init", "--cluster-cidr", "10.50.0.0/16", "--service-cidr", "10.51.0.0/16", "--tls-san", "api.example.test", "--agent-token", "the password for agents")
	a.AwaitReady()
	says(t, b.Refused("server", "--server", a.URL(), "--token", a.Token(), "--cluster-cidr", "10.60.0.0/16"), "--cluster-cidr", "10.60.0.0/16", "10.50.0.0/16")

	b.Join(a)
	testbed.AwaitHealthy(a, b)
	says(t, b.Must("kubectl", "--tls-server-name=api.example.test", "create", "service", "clusterip", "s", "--tcp=80", "-o", "jsonpath={.spec.clusterIP}"), "10.51.")
	says(t, string(b.Read("server/agent-token")), "::node:the password for agents")
	b.Stop()
	says(t, b.Refused("server", "--service-cidr", "10.43.0.0/16"), "10.43.0.0/16", "10.51.0.0/16")
}
