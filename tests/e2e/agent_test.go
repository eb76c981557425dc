package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skerry/pkg/node/nodestate"
	"skerry/tests/testbed"
)

// serverOf returns the one server to which the agent has its connections.
func serverOf(t *testing.T, agent *testbed.Host, servers []*testbed.Host) (used *testbed.Host) {
	t.Helper()
	testbed.Eventually(t, "the agent uses one server", func() error {
		connections := agent.Shell("ss -Htn state established 'dport = :6443'")
		found := slices.DeleteFunc(slices.Clone(servers), func(s *testbed.Host) bool { return strings.Count(connections, s.IP.String()+":6443") < 2 })
		if len(found) != 1 {
			return fmt.Errorf("it has\n%s", connections)
		}
		used = found[0]
		return nil
	})
	return used
}

// awaitHeartbeat waits until the node has renewed its Lease from now on.
func awaitHeartbeat(t *testing.T, through *testbed.Host, node string) {
	t.Helper()
	since := time.Now()
	testbed.Eventually(t, node+" renews its Lease", func() (err error) {
		var lease *coordinationv1.Lease
		if lease, err = through.Kube().CoordinationV1().Leases(corev1.NamespaceNodeLease).Get(t.Context(), node, metav1.GetOptions{}); err == nil && lease.Spec.RenewTime.Time.Before(since) {
			return fmt.Errorf("it was last renewed at %s", lease.Spec.RenewTime)
		}
		return err
	})
}

func TestAnAgentOutlivesItsServers(t *testing.T) {
	t.Parallel()
	bed := testbed.InNamespaces(t)
	servers := append(bed.Cluster("a", "b"), bed.Host("c"))
	servers[2].Join(servers[0], "--tls-san", "c.example")
	testbed.AwaitHealthy(servers...)
	agent := bed.Node("agent").Preload()
	says(t, agent.Refused("agent", "--server", servers[0].URL(), "--token", servers[0].AgentToken(), "--node-name", "c.example"), "is not free")
	agent.JoinAsAgent(servers[0])
	agent.AwaitNode()
	readySince := nodestate.Ready(servers[0].NodeObject("agent")).LastTransitionTime

	t.Log("The server that it uses goes silent")
	lost := serverOf(t, agent, servers)
	lost.Partition()
	survivor := testbed.Without(servers, lost)[0]
	agent.Server.AwaitLog("now uses the server")
	awaitHeartbeat(t, survivor, "agent")
	survivor.RunPod(testbed.Pod("after-loss", "agent", "sleep 1d"))
	if used := serverOf(t, agent, servers); used == lost {
		t.Error("the agent keeps its connections to the lost server")
	}
	lost.Heal()
	testbed.AwaitHealthy(servers...)

	t.Log("The server that it joined through is gone, and it restarts")
	servers[0].Stop()
	agent.Stop()
	agent.Restart()
	agent.AwaitNode()
	awaitHeartbeat(t, servers[1], "agent")
	servers[1].InPod("after-loss", "echo running", "running")
	if since := nodestate.Ready(servers[1].NodeObject("agent")).LastTransitionTime; !since.Equal(&readySince) {
		t.Errorf("the Node was Ready since %s, and is now since %s", readySince, since)
	}

	t.Log("Another cluster has that server's address, and none of its own answers")
	agent.Stop()
	for _, s := range servers[1:] {
		s.Stop()
	}
	servers[0].Delete(".")
	servers[0].Start()
	servers[0].AwaitReady()
	agent.Restart()
	agent.Server.AwaitLog("starts with what it knew before")
	if len(agent.Containers()) != 1 {
		t.Errorf("the agent runs the containers %v", agent.Containers())
	}
}

func basic(user, password string) func(*http.Request) {
	return func(r *http.Request) { r.SetBasicAuth(user, password) }
}

func TestWhoMayBeANode(t *testing.T) {
	t.Parallel()
	bed := testbed.InNamespaces(t)
	server := bed.Host("server")
	server.Start("--token", shortToken, "--agent-token", "the agents' own password", "--tls-san", "api.test")
	server.AwaitReady()
	first, twin := bed.NodeNamed("first", "worker"), bed.NodeNamed("twin", "worker")
	join := func(token string, more ...string) []string {
		return append([]string{"agent", "--server", server.URL(), "--token", token}, more...)
	}

	t.Log("Expiring tokens")
	expiring := strings.TrimSpace(server.Must("token", "create", "--description", "for the shed"))
	_, short, _ := strings.Cut(expiring, "::")
	expired := strings.TrimSpace(server.Must("token", "create", "--ttl", "1ms"))
	deleted := strings.TrimSpace(server.Must("token", "create", "abcdef.0123456789abcdef", "--ttl", "0"))
	says(t, server.Must("token", "delete", deleted, "--yes"), "Deleted abcdef")
	says(t, server.Refused("token", "delete", "abcdef", "--yes"), "no token with the ID abcdef")
	listed := server.Must("token", "list", "-o", "json")
	var tokens []struct{ ID, Description string }
	ok(t, json.Unmarshal([]byte(listed), &tokens))
	if len(tokens) != 1 || tokens[0].ID != short[:6] || tokens[0].Description != "for the shed" || strings.Contains(listed, short[7:]) {
		t.Errorf("token list printed %s", listed)
	}
	for _, token := range []string{expired, deleted, "abcdef.0123456789abcdef", "a wrong password"} {
		says(t, first.Refused(join(token)...), "wrong, has expired or was deleted")
	}
	for _, password := range []string{short, "the agents' own password"} {
		for path, want := range map[string]int{"server-bootstrap": 403, "snapshot": 403, "node/view": 200} {
			code, body := call(t, server, "GET", "/v1-skerry/"+path, nil, basic("node", password))
			if code != want || strings.Contains(body, "PRIVATE KEY") {
				t.Errorf("%s answers an agent's token with %d %s", path, code, body)
			}
		}
	}

	t.Log("Names and addresses that are the API's")
	says(t, first.Refused("agent", "--token", expiring), "needs --server")
	says(t, first.Refused("agent", "--server", server.URL()), "SKERRY_TOKEN is required")
	says(t, first.Refused(join(expiring, "--node-name", "server")...), "name of a server")
	for _, name := range []string{"kubernetes.default", "api.test", "10.43.0.1"} {
		says(t, first.Refused(join(expiring, "--node-name", name)...), "is not free")
	}

	t.Log("A node gets certificates for itself alone")
	first.StartAgent(join(short, "--node-taint", "shed=true:NoSchedule")[1:]...)
	first.AwaitNode()
	says(t, fmt.Sprint(server.NodeObject("worker").Spec.Taints), "shed true NoSchedule")
	asNode := []string{"kubectl", "--kubeconfig", first.DataDir + "/agent/node.kubeconfig"}
	says(t, first.Must(append(asNode, "auth", "whoami")...), "system:node:worker")
	server.Apply("{apiVersion: v1, kind: Node, metadata: {name: other}}")
	for _, args := range []string{"get secrets --all-namespaces", "label node other x=y", "label node worker node-role.kubernetes.io/control-plane=true"} {
		says(t, strings.ToLower(first.Run(append(asNode, strings.Fields(args)...)...).Stderr), "forbidden")
	}
	if keys := first.Shell("grep -rl 'PRIVATE KEY' /var/lib/skerry/agent"); keys != first.DataDir+"/agent/tls/node.key\n" {
		t.Errorf("the agent holds the keys %s", keys)
	}

	t.Log("A name is bound to its machine until its Node is deleted")
	says(t, twin.Refused(join(server.AgentToken())...), "belongs to another machine", "delete node worker")
	says(t, twin.Refused(join(shortToken)...), "belongs to another machine")
	server.Must("token", "delete", short[:6], "--yes")

	says(t, bed.HostNamed("late", "worker").Refused("server", "--server", server.URL(), "--token", shortToken), "name of an agent")

	t.Log("At boot another interface is up first, and the node waits for its own address")
	first.Stop()
	first.Shell(`ip link add docker0 type veth peer name d1; ip address add 172.17.0.1/16 dev docker0; ip link set docker0 up; ip link set d1 up; ip address flush dev eth0`)
	first.Restart()
	first.Server.AwaitLog("Waiting up to 30s for the network")
	first.Shell(`ip address add "$1/24" dev eth0; ip route add default via 10.99.0.1`, first.IP.String())
	first.AwaitNode()

	t.Log("A virtual IP appears, and the node keeps its address; its token is no longer needed")
	first.Stop()
	first.Shell(`ip address del "$1/24" dev eth0; ip address add 10.99.0.200/24 dev eth0; ip address add "$1/24" dev eth0; ip route replace default via 10.99.0.1`, first.IP.String())
	first.Restart()
	first.AwaitNode()
	awaitHeartbeat(t, server, "worker")
	if ip := nodestate.InternalIP(server.NodeObject("worker")); ip != first.IP.String() {
		t.Errorf("the node has moved to %s", ip)
	}

	first.Stop()
	server.Must("kubectl", "delete", "node", "worker")
	twin.StartAgent(join("the agents' own password")[1:]...)
	twin.AwaitNode()
	if ip := nodestate.InternalIP(server.NodeObject("worker")); ip != twin.IP.String() {
		t.Errorf("the Node has the address %s", ip)
	}
	testbed.Eventually(t, "the old machine's certificate ends", func() error {
		if r := first.Run(append(asNode, "--server", server.URL(), "get", "node", "worker")...); !strings.Contains(r.Stderr, "must be logged in") {
			return fmt.Errorf("kubectl gives %+v", r)
		}
		return nil
	})
	first.StartAgent()
	if r := first.Server.Wait(); r.Code != 1 || !strings.Contains(r.Stderr, "belongs to another machine") {
		t.Errorf("the machine that lost its name ended with %+v", r)
	}
}
