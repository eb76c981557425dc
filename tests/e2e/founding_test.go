package e2e

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	certutil "k8s.io/client-go/util/cert"

	"skerry/pkg/pki"
	"skerry/tests/testbed"
)

func TestHealthyStartSaysLittleAndKeepsItsSecrets(t *testing.T) {
	t.Parallel()
	a := testbed.New(t).Host("a")
	a.Start("--cluster-init", "--disable-agent", "--token", "  "+shortToken+"\n")
	a.AwaitReady()

	lines := strings.Split(strings.TrimSpace(a.Server.Log()), "\n")
	if len(lines) > 8 {
		t.Errorf("a healthy start printed %d lines", len(lines))
	}
	says(t, lines[len(lines)-4], "kubectl", a.Kubeconfig)
	says(t, lines[len(lines)-3], "server --server "+a.URL())
	says(t, lines[len(lines)-2], "agent --server "+a.URL())
	says(t, lines[len(lines)-1], "token somewhere safe")

	wantToken := fmt.Sprintf("K10%x::server:%s", sha256.Sum256(a.Read("server/tls/server-ca.crt")), shortToken)
	same(t, "the tokens", []string{a.Token(), strings.TrimSpace(string(a.Read("server/node-token")))}, []string{wantToken, wantToken})
	same(t, "the stamp", a.Glob("server/db/joined-*"), []string{stampFor(shortToken)})
	says(t, string(a.Read(stampFor(shortToken))), a.Status().ClusterID)

	public := a.Server.Log() + a.Must("config", "show", "--token", shortToken) + a.Must("status", "--wait", "3m", "-o", "json")
	for _, pid := range append(a.Server.Children(), a.Server.PID()) {
		cmdline, err := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid))
		ok(t, err)
		public += string(cmdline)
	}
	if strings.Contains(public, shortToken) {
		t.Error("the token shows in a log, an output or the process list")
	}

	ok(t, fs.WalkDir(os.DirFS(a.Path("server")), ".", func(path string, entry fs.DirEntry, err error) error {
		ok(t, err)
		// The FlexVolume directory is upstream's, and empty. etcd's own files lie in a closed directory.
		if info, err := entry.Info(); err == nil && info.Mode().Perm()&0o077 != 0 && path != "flexvolume" && !strings.HasPrefix(path, "db/etcd/") {
			t.Errorf("server/%s has the mode %s", path, info.Mode())
		}
		return nil
	}))
}

func TestSecondServerOnTheSameDirectoryOrPortIsRefused(t *testing.T) {
	t.Parallel()
	a := testbed.New(t).Cluster("a")[0]
	other := filepath.Join(t.TempDir(), "other")

	says(t, a.Refused("server"), a.DataDir, "in use by another skerry")
	says(t, a.Refused("server", "--data-dir", other), fmt.Sprint(":", a.APIPort), "already in use", "--https-listen-port")
	says(t, a.Refused("server", "--cluster-reset"), "in use by another skerry")
	if _, err := os.Stat(other); err == nil {
		t.Error("the refused server left its data directory behind")
	}
	a.Must("status", "--wait", "3m")
	a.Put("untouched")
}

func TestFoundingThatIsKilledFinishesAtTheNextStart(t *testing.T) {
	t.Parallel()
	a := testbed.New(t).Host("a")
	a.Start("--cluster-init", "--debug")
	a.Server.AwaitLog("Founding a new cluster")
	a.Kill()
	token := a.Token()

	a.Start()
	testbed.AwaitHealthy(a)
	if a.Token() != token {
		t.Error("the token that the first attempt wrote has changed")
	}
	same(t, "the stamp", a.Glob("server/db/joined-*"), []string{stampFor(token)})
}

func TestHostWithNoNetworkStillGetsACluster(t *testing.T) {
	t.Parallel()
	a := testbed.InNamespaces(t).Host("a")
	a.Unplug()
	a.Start()
	testbed.AwaitHealthy(a)
	says(t, a.Must("kubectl", "get", "service", "kubernetes"), "10.43.0.1")
}

func TestUsersOwnIntermediateAuthorityIsUsedAndNeverRewritten(t *testing.T) {
	t.Parallel()
	bed := testbed.New(t)
	a, b := bed.Host("a"), bed.Host("b")
	root, err := pki.NewAuthority("company-root", time.Now())
	ok(t, err)
	own := intermediateOf(t, root)
	asSaved := []byte(strings.ReplaceAll("\uFEFF"+own.Cert+root.Cert, "\n", "\r\n"))
	a.Write("server/tls/server-ca.crt", asSaved)
	says(t, a.Refused("server"), "server-ca.key")
	a.Write("server/tls/server-ca.key", []byte(own.Key))
	a.Start("--cluster-init")
	a.AwaitReady()

	stranger, err := pki.NewAuthority(pki.ServerCA, time.Now())
	ok(t, err)
	b.Write("server/tls/server-ca.crt", []byte(stranger.Cert))
	says(t, b.Refused("server", "--server", a.URL(), "--token", a.Token()), "server-ca.crt", "never overwrites")
	b.Delete("server/tls")
	b.Join(a)
	testbed.AwaitHealthy(a, b)

	for _, path := range []string{"server", "server/tls", "server/tls/server-ca.key"} {
		if info, err := os.Stat(a.Path(path)); err != nil || info.Mode().Perm()&0o077 != 0 {
			t.Errorf("%s is open to others: %v", path, err)
		}
	}
	same(t, "the user's file", a.Read("server/tls/server-ca.crt"), asSaved)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(root.Cert))
	conn, err := b.Dial(t.Context(), "tcp", strings.TrimPrefix(b.URL(), "https://"))
	ok(t, err)
	defer conn.Close()
	if err := tls.Client(conn, &tls.Config{RootCAs: roots, ServerName: "kubernetes", MinVersion: tls.VersionTLS12}).Handshake(); err != nil {
		t.Errorf("a client that trusts only the company's root: %v", err)
	}
}

func intermediateOf(t *testing.T, root pki.Pair) pki.Pair {
	t.Helper()
	signer, err := root.TLS()
	ok(t, err)
	pair, err := pki.NewAuthority("unsigned", time.Now())
	ok(t, err)
	key, err := pki.ParseKey([]byte(pair.Key))
	ok(t, err)
	der, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{
		Subject: pkix.Name{CommonName: "company-kubernetes"}, NotBefore: signer.Leaf.NotBefore, NotAfter: signer.Leaf.NotAfter,
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, signer.Leaf, key.Public(), signer.PrivateKey)
	ok(t, err)
	cert, err := certutil.EncodeCertificates(&x509.Certificate{Raw: der})
	ok(t, err)
	return pki.Pair{Cert: string(cert), Key: pair.Key}
}

func TestSettingsReachTheComponents(t *testing.T) {
	t.Parallel()
	a := testbed.New(t).Host("a")
	a.DataDir = filepath.Join(t.TempDir(), "odd, dir=with $signs")
	a.Setenv("SKERRY_DATA_DIR", a.DataDir)
	notify, err := net.ListenPacket("unixgram", filepath.Join(t.TempDir(), "n"))
	ok(t, err)
	defer notify.Close()
	a.Setenv("NOTIFY_SOCKET", notify.LocalAddr().String())
	schedulerConfig := filepath.Join(t.TempDir(), "scheduler.yaml")
	ok(t, os.WriteFile(schedulerConfig, []byte("apiVersion: kubescheduler.config.k8s.io/v1\nkind: KubeSchedulerConfiguration\nprofiles:\n- schedulerName: mine\n"), 0o600))
	a.Write(a.ConfigFile, []byte(`
service-cidr: 10.96.0.0/20
write-kubeconfig-mode: 0640
log-format: json
disable: traefik
etcd-arg: [quota-backend-bytes=1073741824]
kube-apiserver-arg:
  - tls-min-version=VersionTLS13
  - enable-admission-plugins=AlwaysPullImages,PodNodeSelector
kube-controller-manager-arg: ["controllers=*,-job-controller"]
`))
	a.Write(a.ConfigFile+".d/10-more.yaml", []byte("tls-san+: api.example.test\n"))
	a.Start("--debug", "--kube-scheduler-arg", "config="+schedulerConfig)
	a.Server.AwaitLog("Starting the API server")

	// The API server would say READY=1 long before this.
	message := make([]byte, 64)
	ok(t, notify.SetReadDeadline(time.Now().Add(testbed.Patience)))
	n, _, err := notify.ReadFrom(message)
	ok(t, err)
	says(t, string(message[:n]), "READY=1")
	a.Must("kubectl", "run", "p", "--image=x:1", `--overrides={"spec":{"schedulerName":"mine"}}`)

	says(t, a.Must("kubectl", "get", "service", "kubernetes"), "10.96.0.1")
	says(t, a.Must("kubectl", "get", "pod", "p", "-o", "jsonpath={.spec.containers[0].imagePullPolicy}"), "Always")
	a.Must("kubectl", "wait", "pod/p", "--for=condition=PodScheduled=false", "--timeout=3m")
	says(t, a.Must("etcdctl", "endpoint", "status", "-w", "json"), `"dbSizeQuota":1073741824`)
	a.Must("kubectl", "--tls-server-name=api.example.test", "get", "namespaces")
	if info, err := os.Stat(a.Path(a.Kubeconfig)); err != nil || info.Mode().Perm() != 0o640 {
		t.Errorf("the kubeconfig: %v, %v", info.Mode(), err)
	}
	conn, err := a.Dial(t.Context(), "tcp", strings.TrimPrefix(a.URL(), "https://"))
	ok(t, err)
	defer conn.Close()
	if err := tls.Client(conn, &tls.Config{ServerName: "kubernetes", MaxVersion: tls.VersionTLS12}).Handshake(); !strings.Contains(fmt.Sprint(err), "protocol version") {
		t.Errorf("a TLS 1.2 client got %v", err)
	}

	a.Stop()
	says(t, a.Server.Log(), "changes nothing", "Warning: controller is disabled")
	components := componentsIn(t, a.Server.Log())
	for _, want := range []string{"server", "etcd", "apiserver", "controller-manager", "scheduler"} {
		if !components[want] {
			t.Errorf("no line is tagged %s", want)
		}
	}
}

// componentsIn requires every line to be a JSON record, and returns the components that they name.
func componentsIn(t *testing.T, log string) map[string]bool {
	t.Helper()
	components := map[string]bool{}
	for line := range strings.Lines(log) {
		var record struct{ Time, Level, Component string }
		if err := json.Unmarshal([]byte(line), &record); err != nil || record.Time == "" || record.Level == "" || record.Component == "" {
			t.Fatalf("a line is not in the log's format: %s", line)
		}
		components[record.Component] = true
	}
	return components
}
