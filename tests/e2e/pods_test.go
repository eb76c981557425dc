package e2e

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"skerry/tests/testbed"
)

// web answers with its pod's name.
const web = `hostname >/tmp/index.html; exec httpd -f -p 8080 -h /tmp`

const webDeployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: {app: web}}
  strategy: {type: Recreate}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 0
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: web}}}
      containers:
        - name: main
          image: ` + testbed.Image + `
          command: [sh, -c, "` + web + `"]
          readinessProbe: {httpGet: {port: 8080}, periodSeconds: 1}
---
apiVersion: v1
kind: Service
metadata: {name: web}
spec:
  type: NodePort
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080, nodePort: 30080}]
`

func fetch(url string) string { return "timeout 5 wget -qO- " + url }

// get asks for a page from the host itself, until it has want.
func get(t *testing.T, h *testbed.Host, url, want string) {
	t.Helper()
	client := http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DialContext: h.Dial, DisableKeepAlives: true}}
	testbed.Eventually(t, fmt.Sprintf("%s gets %q from %s", h.Label, want, url), func() error {
		response, err := client.Get(url)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if body, _ := io.ReadAll(response.Body); !strings.Contains(string(body), want) {
			return fmt.Errorf("it gets %q", body)
		}
		return nil
	})
}

// quiet fails if the log has an error of skerry's own, or a process that ended.
func quiet(t *testing.T, h *testbed.Host) {
	t.Helper()
	for line := range strings.Lines(h.Server.Log()) {
		if strings.Contains(line, "process ended") || strings.Contains(line, "Error on socket") || strings.Contains(line, "ERROR [node") || strings.Contains(line, "ERROR [manifests]") {
			t.Errorf("%s logged: %s", h.Label, line)
		}
	}
}

func TestPodsOnAServerAndTwoAgents(t *testing.T) {
	t.Parallel()
	bed := testbed.InNamespaces(t)
	a, b, c, outsider := bed.Node("a").Preload(), bed.Node("b").Preload(), bed.Node("c").Preload(), bed.Host("outsider")
	const password = `0123 "p#ss" \$x`
	mirror := outsider.Registry("puller", password)
	mirror.Push("docker.io/library/mirrored:1")
	mirror.Push("elsewhere.test/team/any:2")
	b.Write("/etc/skerry/mirror.crt", mirror.CA)
	b.Write("/etc/skerry/registries.yaml", fmt.Appendf(nil, `
mirrors:
  docker.io:
    endpoint: ["https://%[1]s"]
  "*":
    endpoint: ["https://%[1]s"]
configs:
  "%[1]s":
    auth: {username: puller, password: '%[2]s'}
    tls: {ca_file: mirror.crt}
`, mirror.Host, password))

	a.Start()
	a.AwaitReady()
	b.JoinAsAgent(a, "--node-label", "tier=edge")
	c.JoinAsAgent(a)
	nodes := []*testbed.Host{a, b, c}
	for _, h := range nodes {
		h.AwaitNode()
	}
	a.AwaitSkerry("control-plane,etcd", "kubectl", "get", "node", "a")
	if labels := a.NodeObject("b").Labels; labels["tier"] != "edge" || labels["node-role.kubernetes.io/control-plane"] != "" {
		t.Errorf("the agent has the labels %v", labels)
	}
	if pods := a.Must("kubectl", "get", "pods", "--all-namespaces", "-o", "name"); pods != "" {
		t.Errorf("there are system pods: %s", pods)
	}
	says(t, b.Must("doctor"), "through nftables", "sees b as Ready")

	t.Log("A Deployment rolls out, and pods reach each other across nodes, by Service and by name")
	a.Apply(webDeployment)
	a.Must("kubectl", "set", "env", "deployment/web", "ROLLOUT=2")
	a.Must("kubectl", "rollout", "status", "deployment/web", "--timeout", "170s")
	client := a.RunPod(testbed.Pod("client", "b", "echo a line of the log; "+web))
	addresses := a.Must("kubectl", "get", "pods", "-l", "app=web", "-o", `jsonpath={range .items[*]}{.metadata.name} {.status.podIP}{"\n"}{end}`)
	if strings.Count(addresses, "\n") != len(nodes) {
		t.Fatalf("the Deployment has the pods\n%s", addresses)
	}
	for line := range strings.Lines(addresses) {
		name, ip, _ := strings.Cut(strings.TrimSpace(line), " ")
		a.InPod("client", fetch(ip+":8080"), name)
		// The Service leads to each, the one on the same bridge too.
		a.InPod("client", "for i in $(seq 30); do "+fetch("web")+"; done", name)
	}
	a.InPod("client", fetch("web.default.svc.cluster.local"), "web-")

	t.Log("NodePort, hostPort, logs and port-forward")
	for _, h := range nodes {
		get(t, outsider, fmt.Sprintf("http://%s:30080", h.IP), "web-")
	}
	ported := testbed.Pod("ported", "c", web)
	ported.Spec.Containers[0].Ports = []corev1.ContainerPort{{ContainerPort: 8080, HostPort: 8081}}
	a.RunPod(ported)
	get(t, outsider, fmt.Sprintf("http://%s:8081", c.IP), "ported")
	says(t, a.Must("kubectl", "logs", "client"), "a line of the log")
	forward := a.Skerry("kubectl", "port-forward", "pod/client", "9090:8080")
	get(t, a, "http://127.0.0.1:9090", "client")
	forward.Kill()

	t.Log("Projected tokens, memory limits and seccomp")
	projected := a.InPod("client", "cat /var/run/secrets/kubernetes.io/serviceaccount/token", ".")
	says(t, a.Must("kubectl", "--kubeconfig", "/dev/null", "--server", a.URL(), "--certificate-authority", a.DataDir+"/server/tls/server-ca.crt", "--token", projected, "auth", "whoami"),
		"system:serviceaccount:default:default", "[client]")
	greedy := testbed.Pod("greedy", "c", "exec dd if=/dev/zero of=/dev/null bs=200M count=1")
	greedy.Spec.RestartPolicy = corev1.RestartPolicyNever
	greedy.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("32Mi")}
	a.Create(greedy)
	confined := testbed.Pod("confined", "c", "sleep 1d")
	confined.Spec.SecurityContext = &corev1.PodSecurityContext{SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault}}
	a.RunPod(confined)
	const unshare = "unshare -U true 2>&1 && echo allowed || true"
	a.InPod("confined", unshare, "not permitted")
	a.InPod("client", unshare, "allowed")
	ended := a.AwaitPod("greedy", func(p *corev1.Pod) bool {
		return p.Status.Phase == corev1.PodFailed || p.Status.Phase == corev1.PodSucceeded
	})
	if state := ended.Status.ContainerStatuses[0].State.Terminated; state.ExitCode != 137 {
		t.Errorf("a pod over its memory limit ended with %+v", state)
	}

	t.Log("Images come through a mirror with a password")
	for name, image := range map[string]string{"named": "mirrored:1", "wildcard": "elsewhere.test/team/any:2"} {
		pod := testbed.Pod(name, "b", "sleep 1d")
		pod.Spec.Containers[0].Image = image
		a.RunPod(pod)
		a.InPod(name, "cat /name", image)
	}
	says(t, b.Must("ctr", "images", "list", "--quiet"), "docker.io/library/mirrored:1")

	t.Log("The DNS answers nodes and pods, and no one else")
	lookup := []string{"nslookup", "-type=a", "-port=10053", "web.default.svc.cluster.local", b.IP.String()}
	c.AwaitOutput("Address: 10.43.", "/usr/bin/env", append([]string{"busybox"}, lookup...)...)
	says(t, outsider.Exec("/usr/bin/env", append([]string{"busybox"}, lookup...)...).Wait().Stdout, "REFUSED")
	for _, h := range nodes {
		quiet(t, h)
	}

	restartsRestartNoPod(t, a, b)
	deletedNodeComesBack(t, a, b, client, ported.Name)
}

func restartsRestartNoPod(t *testing.T, server, agent *testbed.Host) {
	t.Log("Restarting or killing skerry restarts no pod, and fails no lookup")
	const ask = `while :; do if nslookup -type=a -retry=1 web.default.svc.cluster.local >/tmp/out 2>&1; then echo answered; else echo FAILED; cat /tmp/out; fi; sleep 0.2; done`
	hosts := []*testbed.Host{agent, server}
	before := map[*testbed.Host][]string{}
	for _, h := range hosts {
		server.RunPod(testbed.Pod("asker-"+h.Name, h.Name, ask))
		before[h] = h.Containers()
	}
	answers := func(h *testbed.Host) string {
		return h.Shell(`cat /var/log/pods/default_asker-*/main/0.log`)
	}
	moreAnswers := func(h *testbed.Host) {
		had := strings.Count(answers(h), "\n")
		testbed.Eventually(t, "the pod on "+h.Label+" goes on asking", func() error {
			if now := strings.Count(answers(h), "\n"); now < had+10 {
				return fmt.Errorf("it has logged %d more lines", now-had)
			}
			return nil
		})
	}
	for _, end := range []func(*testbed.Host){(*testbed.Host).Stop, (*testbed.Host).Kill} {
		for _, h := range hosts {
			end(h)
			// The log stands still while containerd is away, so time is taken on the other node.
			moreAnswers(testbed.Without(hosts, h)[0])
			h.Restart()
			h.AwaitNode()
		}
	}

	t.Log("An agent that restarts with no server leaves its pods running")
	server.Stop()
	agent.Kill()
	agent.StartAgent()
	agent.Server.AwaitLog("No server has answered")
	agent.Server.AwaitLog("is running the node")
	moreAnswers(agent)
	same(t, "containers with no server", agent.Containers(), before[agent])
	server.Restart()
	for _, h := range hosts {
		h.AwaitNode()
	}

	for _, h := range hosts {
		server.InPod("asker-"+h.Name, fetch("web"), "web-")
		same(t, "containers on "+h.Label, h.Containers(), before[h])
		if log := answers(h); strings.Contains(log, "FAILED") || !strings.Contains(log, "answered") {
			_, failure, _ := strings.Cut(log, "FAILED")
			t.Errorf("lookups on %s failed: %.600s", h.Label, failure)
		}
		h.AwaitOutput("1\n", "/bin/sh", "-c", `grep -la 'node-dn[s]' /proc/[0-9]*/cmdline | wc -l`)
	}
}

func deletedNodeComesBack(t *testing.T, server, agent *testbed.Host, own *corev1.Pod, other string) {
	t.Log("A Node that is deleted under a running node comes back once, with a working network")
	members, old := server.Members(), server.NodeObject(agent.Name)
	server.Must("kubectl", "delete", "node", agent.Name)
	fresh := server.NodeObject(agent.Name, func(n *corev1.Node) error {
		if n.UID == old.UID || n.Spec.PodCIDR == "" {
			return fmt.Errorf("it has the UID %s and the range %q", n.UID, n.Spec.PodCIDR)
		}
		return nil
	})
	pod := server.AwaitPod(own.Name, func(p *corev1.Pod) bool {
		return testbed.IsReady(p) && strings.HasPrefix(p.Status.PodIP, strings.TrimSuffix(fresh.Spec.PodCIDR, "0/24"))
	})
	server.InPod(other, fetch(pod.Status.PodIP+":8080"), own.Name)
	server.InPod(own.Name, fetch("web"), "web-")
	if ends := strings.Count(agent.Server.Log(), "process ended"); ends != 1 {
		t.Errorf("the node's process ended %d times", ends)
	}
	if !server.Status().Healthy || !slices.Equal(server.Members(), members) {
		t.Errorf("etcd was disturbed: %+v", server.Status())
	}
}
