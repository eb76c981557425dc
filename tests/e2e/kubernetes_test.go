package e2e

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"skerry/tests/testbed"
)

func TestControllersAndSchedulerRunADeployment(t *testing.T) {
	t.Parallel()
	a := testbed.New(t).Cluster("a")[0]
	says(t, a.Must("kubectl", "version"), "Client Version: v1.37.", "Server Version: v1.37.")
	a.Must("kubectl", "create", "deployment", "web", "--image=x")

	room := corev1.ResourceList{corev1.ResourcePods: resource.MustParse("10")}
	_, err := a.Kube().CoreV1().Nodes().Create(t.Context(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: "n1"},
		Status: corev1.NodeStatus{Capacity: room, Allocatable: room, Conditions: []corev1.NodeCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionTrue, LastHeartbeatTime: metav1.Now()},
		}},
	}, metav1.CreateOptions{})
	ok(t, err)
	testbed.Eventually(t, "the pod is on the node, and the node has a range", func() error {
		got := a.Must("kubectl", "get", "pods,nodes", "-o", "jsonpath={.items[*].spec['nodeName','podCIDR']}")
		if got != "n1 10.42.0.0/24" {
			return fmt.Errorf("got %q", got)
		}
		return nil
	})

	link := filepath.Join(t.TempDir(), "kubectl")
	ok(t, os.Symlink(testbed.Binary(t, "skerry"), link))
	says(t, a.Exec(link, "get", "replicasets").Wait().Stdout, "web-")
	if r := a.Run("kubectl", "delet", "deployment", "web"); r.Code == 0 {
		t.Error("kubectl took a prefix for a command")
	}
}

func TestAPIKnowsWhoAsksAndWhatTheyMay(t *testing.T) {
	t.Parallel()
	a := testbed.New(t).Cluster("a")[0]
	withToken := func(token string) *rest.Config {
		cfg := rest.AnonymousClientConfig(a.Config())
		cfg.BearerToken = strings.TrimSpace(token)
		return cfg
	}
	listSecrets := func(cfg *rest.Config) error {
		_, err := a.Client(cfg).CoreV1().Secrets("default").List(t.Context(), metav1.ListOptions{})
		return err
	}

	if err := listSecrets(withToken("")); !apierrors.IsUnauthorized(err) {
		t.Errorf("nobody: %v", err)
	}
	account := withToken(a.Must("kubectl", "create", "token", "default"))
	if err := listSecrets(account); !apierrors.IsForbidden(err) {
		t.Errorf("a service account with no role: %v", err)
	}
	a.Must("kubectl", "create", "rolebinding", "b", "--clusterrole=edit", "--serviceaccount=default:default")
	testbed.Eventually(t, "the role applies", func() error { return listSecrets(account) })

	a.Must("kubectl", "-n", "kube-system", "create", "secret", "generic", "bootstrap-token-abcdef", "--type=bootstrap.kubernetes.io/token",
		"--from-literal=token-id=abcdef", "--from-literal=token-secret=0123456789abcdef", "--from-literal=usage-bootstrap-authentication=true")
	testbed.Eventually(t, "the bootstrap token is known", func() error {
		if err := listSecrets(withToken("abcdef.0123456789abcdef")); !strings.Contains(fmt.Sprint(err), "system:bootstrap:abcdef") {
			return fmt.Errorf("got %w", err)
		}
		return nil
	})
	if code, _ := call(t, a, "GET", "/v1-skerry/server-bootstrap", nil, func(r *http.Request) { r.Header.Set("Authorization", "Bearer abcdef.0123456789abcdef") }); code != 403 {
		t.Errorf("a bootstrap token asked for the bundle, and got %d", code)
	}

	asNode := a.Config()
	asNode.Impersonate = rest.ImpersonationConfig{UserName: "system:node:n1", Groups: []string{"system:nodes"}}
	nodes := a.Client(asNode).CoreV1().Nodes()
	_, err := nodes.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n1"}}, metav1.CreateOptions{})
	ok(t, err)
	_, err = nodes.Create(t.Context(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "n2"}}, metav1.CreateOptions{})
	says(t, fmt.Sprint(err), `node "n1" is not allowed to modify node "n2"`)
	testbed.Eventually(t, "the built-in manifest is applied", func() error {
		_, err := a.Kube().RbacV1().ClusterRoleBindings().Get(t.Context(), "skerry:apiserver-kubelet", metav1.GetOptions{})
		return err
	})
}

func TestAggregatedAPIIsCalledAsTheUser(t *testing.T) {
	t.Parallel()
	// An endpoint cannot be on loopback.
	bed := testbed.InNamespaces(t)
	a, extension := bed.Cluster("a")[0], bed.Host("extension")
	cert, err := tls.X509KeyPair(a.Read("server/tls/serving-kube-apiserver.crt"), a.Read("server/tls/serving-kube-apiserver.key"))
	ok(t, err)
	proxies := x509.NewCertPool()
	proxies.AppendCertsFromPEM([]byte(a.Must("kubectl", "-n", "kube-system", "get", "configmap", "extension-apiserver-authentication",
		"-o", "jsonpath={.data.requestheader-client-ca-file}")))
	server := &http.Server{
		ReadHeaderTimeout: time.Minute,
		TLSConfig:         &tls.Config{Certificates: []tls.Certificate{cert}, ClientCAs: proxies, ClientAuth: tls.RequireAndVerifyClientCert, MinVersion: tls.VersionTLS12},
		Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			fmt.Fprintf(w, `{"kind":"APIResourceList","user":%q}`, r.Header.Get("X-Remote-User"))
		}),
	}
	listener := extension.Listen(8443)
	go func() { _ = server.ServeTLS(listener, "", "") }()
	defer server.Close()

	manifest := filepath.Join(t.TempDir(), "extension.yaml")
	ok(t, os.WriteFile(manifest, fmt.Appendf(nil, `---
{apiVersion: v1, kind: Service, metadata: {name: extension}, spec: {ports: [{name: https, port: 443}]}}
---
{apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: extension, labels: {kubernetes.io/service-name: extension}},
 addressType: IPv4, ports: [{name: https, port: 8443}], endpoints: [{addresses: [%s]}]}
---
{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.example.test},
 spec: {group: example.test, version: v1, groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: default, name: extension}}}
`, extension.IP), 0o600))
	a.Must("kubectl", "create", "-f", manifest)
	testbed.Eventually(t, "the aggregated API answers", func() error {
		if r := a.Run("kubectl", "get", "--raw", "/apis/example.test/v1/things"); !strings.Contains(r.Stdout, `"user":"system:admin"`) {
			return fmt.Errorf("got %s%s", r.Stdout, r.Stderr)
		}
		return nil
	})
}

func TestEtcdIsClosedAndHoldsNoSecretInTheClear(t *testing.T) {
	t.Parallel()
	a := testbed.New(t).Cluster("a")[0]
	a.Put("s")
	stored := a.Must("etcdctl", "get", "/registry/secrets/default/s") + a.Must("etcdctl", "get", "--prefix", "/skerry/")
	says(t, stored, "k8s:enc:secretbox:v1:", "age-encryption.org/v1")
	for _, secret := range []string{"content of s", "PRIVATE KEY", passwordOf(a.Token())} {
		if strings.Contains(stored, secret) {
			t.Errorf("etcd holds %q in the clear", secret)
		}
	}

	get := func(addr, path, leaf string) (string, error) {
		cfg := &tls.Config{InsecureSkipVerify: true} // the server's check is under test
		if leaf != "" {
			cert, err := tls.X509KeyPair(a.Read("server/tls/"+leaf+".crt"), a.Read("server/tls/"+leaf+".key"))
			ok(t, err)
			cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &cert, nil }
		}
		response, err := (&http.Client{Transport: &http.Transport{DialContext: a.Dial, TLSClientConfig: cfg, DisableKeepAlives: true}}).Get("https://" + addr + path)
		if err != nil {
			return "", err
		}
		defer response.Body.Close()
		body, err := io.ReadAll(response.Body)
		return string(body), err
	}
	client, peer := fmt.Sprint("127.0.0.1:", a.ClientPort), fmt.Sprint(a.IP, ":", a.PeerPort)
	for addr, admitted := range map[string]string{client: "etcd/client", peer: "etcd/peer-server-client"} {
		for _, leaf := range []string{"", "client-admin", "etcd/client", "etcd/peer-server-client"} {
			if _, err := get(addr, "/version", leaf); (err == nil) != (leaf == admitted) {
				t.Errorf("%s with the certificate %q: %v", addr, leaf, err)
			}
		}
	}
	if _, err := get(fmt.Sprint(a.IP, ":", a.ClientPort), "/version", "etcd/client"); err == nil && !a.IP.IsLoopback() {
		t.Error("the client port is open beyond loopback")
	}
	metrics, err := get(client, "/metrics", "etcd/client")
	ok(t, err)
	says(t, metrics, `{name="InitialCorruptCheck",stage="ALPHA"} 1`, `{name="CompactHashCheck",stage="ALPHA"} 1`)
}

func TestClusterWorksWithEtcdsOwnAuthenticationOn(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	a, b := bed.Cluster("a")[0], bed.Host("b")
	a.Must("etcdctl", "user", "add", "root", "--new-user-password", "secret")
	a.Must("etcdctl", "auth", "enable")
	b.Join(a)
	testbed.AwaitHealthy(a, b)
	b.Put("with-auth")
	// A password login makes etcd sign and verify a JWT.
	says(t, b.Must("etcdctl", "--user", "root:secret", "get", "/registry/secrets/default/with-auth", "--keys-only"), "with-auth")
}

func TestRoutesAdmitOnlyWhomTheyShould(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	a := bed.Cluster("a")[0]
	as := func(user, password string) func(*http.Request) {
		return func(r *http.Request) { r.SetBasicAuth(user, password) }
	}
	server := as("server", passwordOf(a.Token()))
	const bundle = "/v1-skerry/server-bootstrap"
	expect := func(what string, want int, method, path string, body io.Reader, prepare ...func(*http.Request)) string {
		t.Helper()
		code, text := call(t, a, method, path, body, prepare...)
		if code != want {
			t.Errorf("%s: got %d, want %d", what, code, want)
		}
		return text
	}

	says(t, expect("cacerts", 200, "GET", "/cacerts", nil), string(a.Read("server/tls/server-ca.crt")))
	says(t, expect("ping", 200, "GET", "/ping", nil), "pong")
	awaitReadyz(t, a, 200)
	says(t, a.Must("kubectl", "get", "--raw", "/readyz?verbose"), "[+]etcd ok")
	says(t, expect("the server token", 200, "GET", bundle, nil, server), "PRIVATE KEY")
	expect("no credentials", 401, "GET", bundle, nil)
	expect("the agent token", 403, "GET", bundle, nil, as("node", passwordOf(string(a.Read("server/agent-token")))))
	says(t, a.Run("kubectl", "get", "--raw", bundle).Stderr, "Forbidden")
	// The reader hides the length, so the limit must hold on the stream.
	expect("a large request", 413, "POST", "/v1-skerry/join/check", io.MultiReader(bytes.NewReader(make([]byte, 1<<20+1))), server)
	expect("a malformed request", 400, "POST", "/v1-skerry/join/check", strings.NewReader("{"), server)

	expect("a wrong password", 401, "GET", bundle, nil, as("server", "guess"))
	limited := false
	for i := 0; i < 100 && !limited; i++ {
		code, _ := call(t, a, "GET", bundle, nil, as("server", "guess"))
		limited = code == 429
	}
	if !limited {
		t.Error("a hundred wrong passwords met no limit")
	}
	a.Must("status", "--wait", "3m")
}
