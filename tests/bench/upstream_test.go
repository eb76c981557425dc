package bench

import (
	"context"
	"encoding/base64"
	"fmt"
	"testing"
	"time"

	"skerry/pkg/datadir"
	"skerry/pkg/pki"
	"skerry/tests/testbed"
	"skerry/tests/testbed/ports"
)

// startUpstream runs upstream's four programs with their defaults, and with the flags that give
// them skerry's security: TLS throughout, Node and RBAC authorisation, and encrypted Secrets.
// Their certificates are made before the clock starts, and each program starts as soon as the
// one that it needs answers, so none loses time in a back-off.
func startUpstream(b *testing.B, h *testbed.Host) (time.Time, []*testbed.Process) {
	b.Helper()
	f := pki.Files{Dir: datadir.Dir(b.TempDir())}
	_, err := f.Standalone(h.Name, h.IP.String(), time.Now())
	ok(b, err)
	kubeconfig := func(user pki.LeafName, path string) string {
		data, err := f.Kubeconfig(h.URL(), "", user)
		ok(b, err)
		h.Write(path, data)
		return path
	}
	kubeconfig(pki.Admin, h.Kubeconfig)
	encryption := f.Dir.EncryptionConfig()
	h.Write(encryption, fmt.Appendf(nil, `{"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration", "resources": [{"resources": ["secrets"],
		"providers": [{"secretbox": {"keys": [{"name": "k", "secret": %q}]}}]}]}`, base64.StdEncoding.EncodeToString(make([]byte, 32))))
	controllerFlags := func(user pki.LeafName, more ...string) []string {
		path := kubeconfig(user, f.Dir.Cred(string(user)))
		return append(more, "--kubeconfig="+path, "--authentication-kubeconfig="+path, "--authorization-kubeconfig="+path,
			"--bind-address=127.0.0.1", fmt.Sprint("--secure-port=", ports.Free(b)))
	}
	managerFlags := controllerFlags(pki.ControllerManager,
		"--use-service-account-credentials", "--service-account-private-key-file="+f.ServiceAccountKey(), "--root-ca-file="+f.ServerChain(),
		"--cluster-signing-cert-file="+f.Trust(pki.ClientCA), "--cluster-signing-key-file="+f.SigningKey(pki.ClientCA),
		"--allocate-node-cidrs", "--cluster-cidr=10.42.0.0/16", "--controllers=*,bootstrapsigner,tokencleaner", "--flex-volume-plugin-dir="+f.Dir.FlexVolumes())
	schedulerFlags := controllerFlags(pki.Scheduler)

	client, peer := fmt.Sprint("https://127.0.0.1:", h.ClientPort), fmt.Sprint("https://", h.IP, ":", h.PeerPort)
	apiFlags := []string{
		"--etcd-servers=" + client, "--etcd-cafile=" + f.Trust(pki.EtcdServerCA), "--etcd-certfile=" + f.Cert(pki.EtcdClient), "--etcd-keyfile=" + f.Key(pki.EtcdClient),
		"--bind-address=" + h.IP.String(), "--advertise-address=" + h.IP.String(), fmt.Sprint("--secure-port=", h.APIPort),
		"--tls-cert-file=" + f.Cert(pki.Serving), "--tls-private-key-file=" + f.Key(pki.Serving), "--client-ca-file=" + f.Trust(pki.ClientCA),
		"--authorization-mode=Node,RBAC", "--enable-admission-plugins=NodeRestriction", "--enable-bootstrap-token-auth", "--encryption-provider-config=" + encryption,
		"--service-cluster-ip-range=10.43.0.0/16", "--service-account-issuer=https://kubernetes.default.svc.cluster.local",
		"--service-account-key-file=" + f.ServiceAccountKey(), "--service-account-signing-key-file=" + f.ServiceAccountKey(),
		"--requestheader-client-ca-file=" + f.Trust(pki.RequestHeaderCA), "--requestheader-allowed-names=" + pki.AuthProxyUser, "--requestheader-username-headers=X-Remote-User",
		"--proxy-client-cert-file=" + f.Cert(pki.AuthProxy), "--proxy-client-key-file=" + f.Key(pki.AuthProxy),
	}
	if h.IP.IsLoopback() {
		apiFlags = append(apiFlags, "--endpoint-reconciler-type=none")
	}
	run := func(name string, flags ...string) *testbed.Process {
		return h.Exec(testbed.Binary(b, "upstream/"+name), flags...)
	}
	admin := h.Kube()

	launched := time.Now()
	etcd := run("etcd", "--data-dir="+h.DataDir, "--listen-client-urls="+client, "--advertise-client-urls="+client,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer,
		"--client-cert-auth", "--trusted-ca-file="+f.Trust(pki.EtcdServerCA), "--cert-file="+f.Cert(pki.EtcdServer), "--key-file="+f.Key(pki.EtcdServer),
		"--peer-client-cert-auth", "--peer-trusted-ca-file="+f.Trust(pki.EtcdPeerCA), "--peer-cert-file="+f.Cert(pki.EtcdPeer), "--peer-key-file="+f.Key(pki.EtcdPeer))
	etcd.AwaitLog("ready to serve client requests")
	api := run("kube-apiserver", apiFlags...)
	poll(b, "the API server is ready", func(ctx context.Context) error {
		return admin.Discovery().RESTClient().Get().AbsPath("/readyz").MaxRetries(0).Do(ctx).Error()
	})
	return launched, []*testbed.Process{etcd, api, run("kube-controller-manager", managerFlags...), run("kube-scheduler", schedulerFlags...)}
}
