package registrar

import (
	"context"
	"crypto/x509"
	"net"
	"slices"

	"skerry/pkg/bootstrap"
)

// apiNames is what one server's certificate is valid for. Each server may add names of its own,
// and no node may take any of them.
type apiNames struct {
	DNS []string `json:"dns"`
	IPs []net.IP `json:"ips"`
}

func (apiNames) FormatVersion() int { return 1 }

// AnnounceNames records this server's, unless they are as they were.
func (b *Backend) AnnounceNames(ctx context.Context, server string) error {
	key, own := bootstrap.APINamesPrefix+server, apiNames{DNS: b.APICertificate.DNSNames, IPs: b.APICertificate.IPAddresses}
	old, _, err := read[apiNames](ctx, b.Etcd, key)
	if err != nil || old != nil && slices.Equal(old.DNS, own.DNS) && slices.EqualFunc(old.IPs, own.IPs, net.IP.Equal) {
		return err
	}
	return update(ctx, b.Etcd, key, func(*apiNames) (apiNames, error) { return own, nil })
}

// wholeAPI returns a certificate that has the names of all servers, to match a node's against.
func (b *Backend) wholeAPI(ctx context.Context, servers []bootstrap.Server) (*x509.Certificate, error) {
	all := &x509.Certificate{DNSNames: b.APICertificate.DNSNames, IPAddresses: b.APICertificate.IPAddresses}
	for _, s := range servers {
		names, _, err := read[apiNames](ctx, b.Etcd, bootstrap.APINamesPrefix+s.Name)
		if err != nil {
			return nil, err
		}
		if names != nil {
			all.DNSNames, all.IPAddresses = slices.Concat(all.DNSNames, names.DNS), slices.Concat(all.IPAddresses, names.IPs)
		}
	}
	return all, nil
}
