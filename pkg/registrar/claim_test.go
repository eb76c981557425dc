package registrar

import (
	"crypto/x509"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"skerry/pkg/bootstrap"
	"skerry/pkg/config"
	"skerry/pkg/join"
	"skerry/pkg/version"
	"skerry/tests/fixture"
)

func verdict(err error) string {
	switch {
	case err == nil:
		return "admit"
	case join.IsRefusal(err):
		return "refuse"
	}
	return "wait"
}

func applicant(name, ip, kubernetes string) join.Applicant {
	return join.Applicant{Name: name, IP: netip.MustParseAddr(ip), Versions: version.Set{Kubernetes: kubernetes}}
}

func TestANameIsBoundToItsMachine(t *testing.T) {
	now := time.Now()
	old := now.Add(-time.Hour)
	node := func(name, ip string, ready corev1.ConditionStatus) []corev1.Node {
		return []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: name}, Status: corev1.NodeStatus{
			NodeInfo:   corev1.NodeSystemInfo{KubeletVersion: "v1.37.2"},
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: ip}},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}},
		}}}
	}
	own, premade := node("n", "10.0.0.9", corev1.ConditionUnknown), []corev1.Node{{ObjectMeta: metav1.ObjectMeta{Name: "n"}}}
	for name, row := range map[string]struct {
		server, certified bool
		held              *binding
		nodes             []corev1.Node
		want              string
	}{
		"a new name":                                      {want: "admit"},
		"the same machine":                                {held: &binding{Key: "mine", Time: now}, nodes: own, want: "admit"},
		"another machine's, even a dead one's":            {held: &binding{Key: "theirs", Time: old}, nodes: own, want: "refuse"},
		"after the Node was deleted":                      {held: &binding{Key: "theirs", Time: old}, want: "admit"},
		"another machine is about to register":            {held: &binding{Key: "theirs", Time: now}, want: "wait"},
		"the old certificate of a name taken over":        {certified: true, held: &binding{Key: "theirs", Time: old}, want: "refuse"},
		"a Node that an admin made in advance":            {nodes: premade, want: "admit"},
		"a token, for a Node that a restore left unbound": {nodes: own, want: "refuse"},
		"that Node's own certificate":                     {certified: true, nodes: own, want: "admit"},
		"a server that was rebuilt":                       {server: true, held: &binding{Key: "theirs", Server: true, Time: now}, nodes: own, want: "admit"},
		"a server, for an agent's name":                   {server: true, held: &binding{Key: "theirs", Time: old}, nodes: own, want: "refuse"},
		"an agent, for a removed server's name":           {held: &binding{Key: "theirs", Server: true, Time: old}, nodes: own, want: "refuse"},
		"the address of a Ready node":                     {nodes: node("other", "10.0.0.5", corev1.ConditionTrue), want: "wait"},
		"the address of one that is gone":                 {nodes: node("other", "10.0.0.5", corev1.ConditionUnknown), want: "admit"},
	} {
		c := claim{Applicant: applicant("n", "10.0.0.5", ""), binding: binding{Key: "mine", Server: row.server, Time: now}, certified: row.certified}
		if err := c.checkAgainstNodes(row.held, row.nodes); verdict(err) != row.want {
			t.Errorf("%s: want %s, got %v", name, row.want, err)
		}
	}
}

func TestNoNodeCanPoseAsTheAPI(t *testing.T) {
	api := &x509.Certificate{DNSNames: []string{"localhost", "kubernetes.default", "*.api.test"}, IPAddresses: []net.IP{net.ParseIP("10.0.0.100")}}
	servers := []bootstrap.Server{{Name: "b", URL: "https://10.0.0.2:6443"}}
	view := join.View{Settings: fixture.Secrets(t).Bundle.Settings, Servers: []string{servers[0].URL}}
	for row, want := range map[string]string{
		"n 10.0.0.5 v1.37.0": "admit", "n 10.0.0.5 v1.34.9": "admit", "10.0.0.5 10.0.0.5 v1.37.0": "admit", "n 10.0.0.22 v1.37.0": "admit",
		"n 10.0.0.5 v1.38.0": "refuse", "n 10.0.0.5 v1.33.0": "refuse", "n 10.0.0.5 unknown": "refuse",
		"b 10.0.0.5 v1.37.0": "refuse", "localhost 10.0.0.5 v1.37.0": "refuse", "x.api.test 10.0.0.5 v1.37.0": "refuse", "10.0.0.7 10.0.0.5 v1.37.0": "refuse",
		"n 10.0.0.2 v1.37.0": "refuse", "n 10.0.0.100 v1.37.0": "refuse", "n 127.0.0.1 v1.37.0": "refuse", "n 10.43.0.1 v1.37.0": "refuse", "n 10.42.3.3 v1.37.0": "refuse",
	} {
		words := strings.Fields(row)
		c := claim{Applicant: applicant(words[0], words[1], words[2])}
		if err := c.checkAgainstServers(version.Set{Kubernetes: "v1.37.2"}, api, servers, view); verdict(err) != want {
			t.Errorf("%s: want %s, got %v", row, want, err)
		}
	}
}

func TestACertificateGetsNoneForAnotherName(t *testing.T) {
	authority, err := fixture.Secrets(t).Bundle.Roots.Parse()
	if err != nil {
		t.Fatal(err)
	}
	key := authority["client-ca"].Certificate().PublicKey
	for caller, want := range map[join.Caller]string{{}: "admit", {Node: "n"}: "admit", {Node: "other"}: "refuse", {Server: "other"}: "refuse"} {
		if _, err := newClaim(caller, applicant("n", "10.0.0.5", ""), key, time.Now()); verdict(err) != want {
			t.Errorf("%+v: want %s, got %v", caller, want, err)
		}
	}
}

func TestWhatIsDisabledStaysSoUntilItsServerRelents(t *testing.T) {
	var s switches
	for _, step := range []struct{ members, server, given, want string }{
		{"a", "a", "coredns", "coredns"},
		{"a b", "b", "", "coredns"},
		{"a b", "b", "coredns web", "coredns web"},
		{"a b", "a", "", "coredns web"},
		{"a b", "b", "web", "web"},
		// b has been removed, and the cluster stays as it was.
		{"a", "a", "db", "db web"},
		{"a", "a", "web", "web"},
		{"a", "a", "", ""},
	} {
		var servers []bootstrap.Server
		for name := range strings.FieldsSeq(step.members) {
			servers = append(servers, bootstrap.Server{Name: name})
		}
		if s = s.after(step.server, strings.Fields(step.given), servers); !slices.Equal(s.Disabled, config.Disabled(strings.Fields(step.want))) {
			t.Fatalf("after %+v, disabled are %v", step, s.Disabled)
		}
	}
}
