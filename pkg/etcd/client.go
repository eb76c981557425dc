package etcd

import (
	"crypto/tls"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"skerry/pkg/pki"
)

// NewClient returns a client that connects in the background, and that finds a member again
// within a second of its return.
func NewClient(endpoints []string, tlsConfig *tls.Config, log *zap.Logger) (*clientv3.Client, error) {
	return clientv3.New(clientv3.Config{
		Endpoints:            endpoints,
		TLS:                  tlsConfig,
		Logger:               log,
		DialKeepAliveTime:    10 * time.Second,
		DialKeepAliveTimeout: 5 * time.Second,
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: 100 * time.Millisecond, Multiplier: 1.6, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 5 * time.Second,
		})},
	})
}

// NewLocalClient returns a client for the loopback endpoint, with this server's client certificate.
func NewLocalClient(url string, files pki.Files, log *zap.Logger) (*clientv3.Client, error) {
	tlsConfig, err := transport.TLSInfo{
		CertFile: files.Cert(pki.EtcdClient), KeyFile: files.Key(pki.EtcdClient), TrustedCAFile: files.Trust(pki.EtcdServerCA),
	}.ClientConfig()
	if err != nil {
		return nil, err
	}
	return NewClient([]string{url}, tlsConfig, log)
}
