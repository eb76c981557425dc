package apiserver

import (
	"net/netip"
	"strconv"

	"skerry/pkg/bootstrap"
	"skerry/pkg/config"
	"skerry/pkg/pki"
)

// Config is the API server's part of the settings.
type Config struct {
	Files  pki.Files
	Bundle bootstrap.Bundle
	// Local is where the shared port is reached from this host.
	Local     netip.AddrPort
	Advertise netip.Addr
	EtcdURL   string
	Args      config.Args
}

func (c Config) policy() config.ArgPolicy {
	f, settings := c.Files, c.Bundle.Settings
	issuer := "https://kubernetes.default.svc." + settings.ClusterDomain
	p := config.ArgPolicy{
		Setting: "kube-apiserver-arg",
		Owned: config.Pairs(
			"advertise-address", c.Advertise.String(),
			"secure-port", strconv.Itoa(int(c.Local.Port())),
			"tls-cert-file", f.Cert(pki.Serving),
			"tls-private-key-file", f.Key(pki.Serving),
			"client-ca-file", f.Trust(pki.ClientCA),
			"authorization-mode", "Node,RBAC",
			"enable-bootstrap-token-auth", "true",
			"etcd-servers", c.EtcdURL,
			"etcd-cafile", f.Trust(pki.EtcdServerCA),
			"etcd-certfile", f.Cert(pki.EtcdClient),
			"etcd-keyfile", f.Key(pki.EtcdClient),
			"service-cluster-ip-range", settings.ServiceCIDR.String(),
			"service-node-port-range", settings.NodePortRange,
			"service-account-signing-key-file", f.ServiceAccountKey(),
			"kubelet-certificate-authority", f.ServerChain(),
			"kubelet-client-certificate", f.Cert(pki.KubeletClient),
			"kubelet-client-key", f.Key(pki.KubeletClient),
			"proxy-client-cert-file", f.Cert(pki.AuthProxy),
			"proxy-client-key-file", f.Key(pki.AuthProxy),
			"requestheader-client-ca-file", f.Trust(pki.RequestHeaderCA),
			"requestheader-allowed-names", pki.AuthProxyUser,
			"requestheader-username-headers", "X-Remote-User",
			"requestheader-uid-headers", "X-Remote-Uid",
			"requestheader-group-headers", "X-Remote-Group",
			"requestheader-extra-headers-prefix", "X-Remote-Extra-",
		),
		Forbidden: []string{
			"bind-address", "cert-dir", "permit-", "disable-http2-serving", "http2-max-streams-per-connection", "shutdown-delay-duration",
			"authorization-config", "etcd-prefix", "etcd-servers-overrides", "storage-backend", "service-account-signing-endpoint",
		},
		Defaults: config.Pairs(
			"allow-privileged", "true",
			"profiling", "false",
			"service-account-issuer", issuer,
			"kubelet-preferred-address-types", "InternalIP,ExternalIP,Hostname",
			// A server with no node has no route to a Service's own address.
			"enable-aggregator-routing", "true",
			"shutdown-watch-termination-grace-period", "1s",
		),
		Always: config.Pairs("enable-admission-plugins", "NodeRestriction", "service-account-key-file", f.ServiceAccountKey()),
	}
	if !c.Args.Has("authentication-config") {
		// That file may have the setting too, and upstream refuses to get it twice.
		p.Defaults = append(p.Defaults, config.Pairs("anonymous-auth", "false")...)
	}
	if c.Advertise.IsLoopback() || c.Advertise.IsLinkLocalUnicast() {
		// A host with no network. Kubernetes allows no such endpoint, and no pod could use it.
		p.Owned = append(p.Owned, config.Pairs("endpoint-reconciler-type", "none")...)
	}
	if settings.SecretsEncryption {
		p.Owned = append(p.Owned, config.Pairs("encryption-provider-config", f.Dir.EncryptionConfig())...)
	}
	return p
}
