package etcd

import (
	"flag"
	"fmt"
	"io"
	"net/netip"
	"net/url"
	"strings"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	"go.etcd.io/etcd/pkg/v3/featuregate"
	"go.etcd.io/etcd/pkg/v3/flags"
	"go.etcd.io/etcd/server/v3/embed"
	"go.uber.org/zap"

	"skerry/pkg/config"
	"skerry/pkg/pki"
)

// Config describes this host's member.
type Config struct {
	Name       string
	Files      pki.Files
	Peer       netip.AddrPort
	ClientPort uint16
	Args       config.Args
	Log        *zap.Logger
}

// PeerURL is where the other members reach this one.
func (c Config) PeerURL() string { return "https://" + c.Peer.String() }

// ClientAddr is the client port, which is on loopback alone.
func (c Config) ClientAddr() netip.AddrPort {
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), c.ClientPort)
}

// ClientURL is where this host's components reach the member.
func (c Config) ClientURL() string { return "https://" + c.ClientAddr().String() }

// Origin says how a member that has no data yet comes to be. The zero value is a restart, and fails
// rather than start empty.
type Origin struct {
	// FoundingToken makes the member found a cluster. etcd derives its IDs from it, so it is random.
	FoundingToken string
	// Peers are the members of the cluster that has admitted this one, with this one among them.
	Peers []Peer
}

func argPolicy() config.ArgPolicy {
	return config.ArgPolicy{
		Setting: "etcd-arg",
		Forbidden: []string{
			"name", "data-dir", "wal-dir", "config-file", "listen-peer-urls", "listen-client-urls", "listen-client-http-urls",
			"advertise-client-urls", "initial-advertise-peer-urls", "initial-cluster", "initial-cluster-", "discovery-",
			"cert-file", "key-file", "trusted-ca-file", "auto-tls", "client-", "peer-", "auth-token", "logger", "log-", "enable-log-rotation",
			"force-new-cluster", "unsafe-no-fsync", "strict-reconfig-check", "max-learners", "socket-reuse-port",
		},
	}
}

// withArgs returns etcd's defaults with the user's flags applied.
func withArgs(user config.Args, log *zap.Logger) (*embed.Config, error) {
	cfg := embed.NewConfig()
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(log)
	if err := cfg.ServerFeatureGate.(featuregate.MutableFeatureGate).Set("InitialCorruptCheck=true,CompactHashCheck=true"); err != nil {
		return nil, err
	}
	if len(user) == 0 {
		// AddFlags writes to etcd's globals, which another member in this process may be reading.
		return cfg, nil
	}
	fs := flag.NewFlagSet("etcd", flag.ContinueOnError)
	fs.SetOutput(io.Discard)
	cfg.AddFlags(fs)
	var known []string
	fs.VisitAll(func(f *flag.Flag) { known = append(known, f.Name) })
	if err := argPolicy().Apply(user, known, fs.Set); err != nil {
		return nil, err
	}
	// AddFlags leaves these in the flag set, for etcd's main to copy.
	cfg.ListenMetricsUrls = flags.UniqueURLsFromFlag(fs, "listen-metrics-urls")
	cfg.CORS = flags.UniqueURLsMapFromFlag(fs, "cors")
	cfg.HostWhitelist = flags.UniqueStringsMapFromFlag(fs, "host-whitelist")
	cfg.CipherSuites = flags.StringsFromFlag(fs, "cipher-suites")
	cfg.MaxConcurrentStreams = flags.Uint32FromFlag(fs, "max-concurrent-streams")
	fs.Visit(func(f *flag.Flag) { cfg.FlagsExplicitlySet[f.Name] = true })
	return cfg, nil
}

// CheckArgs refuses --etcd-arg values that the member could not start with.
func CheckArgs(user config.Args) error {
	cfg, err := withArgs(user, zap.NewNop())
	if err != nil {
		return err
	}
	if err := cfg.Validate(); err != nil {
		return fmt.Errorf("--etcd-arg: %w", err)
	}
	return nil
}

func (c Config) build(origin Origin) (*embed.Config, error) {
	cfg, err := withArgs(c.Args, c.Log)
	if err != nil {
		return nil, err
	}
	peer := []url.URL{{Scheme: "https", Host: c.Peer.String()}}
	client := []url.URL{{Scheme: "https", Host: c.ClientAddr().String()}}
	cfg.Name, cfg.Dir = c.Name, c.Files.Dir.Etcd()
	cfg.ListenPeerUrls, cfg.AdvertisePeerUrls = peer, peer
	cfg.ListenClientUrls, cfg.AdvertiseClientUrls = client, client
	cfg.ClientTLSInfo = c.mutualTLS(pki.EtcdServer, pki.EtcdServerCA)
	cfg.PeerTLSInfo = c.mutualTLS(pki.EtcdPeer, pki.EtcdPeerCA)
	// The peer authority signs for servers alone, so the source address adds nothing, and on a
	// host with several addresses it is often not the one in the certificate.
	cfg.PeerTLSInfo.SkipClientSANVerify = true

	cfg.ClusterState = embed.ClusterStateFlagExisting
	members := []string{c.Name + "=" + c.PeerURL()}
	if origin.FoundingToken != "" {
		cfg.ClusterState, cfg.InitialClusterToken = embed.ClusterStateFlagNew, origin.FoundingToken
	}
	for _, p := range origin.Peers {
		if p.URL != c.PeerURL() {
			// etcd matches members by URL here, and needs only that the names differ.
			members = append(members, "_"+p.ID.String()+"="+p.URL)
		}
	}
	cfg.InitialCluster = strings.Join(members, ",")
	return cfg, nil
}

func (c Config) mutualTLS(leaf pki.LeafName, ca pki.AuthorityName) transport.TLSInfo {
	return transport.TLSInfo{CertFile: c.Files.Cert(leaf), KeyFile: c.Files.Key(leaf), TrustedCAFile: c.Files.Trust(ca), ClientCertAuth: true}
}
