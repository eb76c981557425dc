package pki

import (
	"crypto"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"slices"
	"time"

	"skerry/pkg/datadir"
)

const (
	leafLifetime = 365 * 24 * time.Hour
	// RenewBefore is how long before its expiry a start replaces a leaf.
	RenewBefore = 120 * 24 * time.Hour
)

// Leaf describes a certificate to issue.
type Leaf struct {
	Name         LeafName
	Issuer       AuthorityName
	CommonName   string
	Organization []string
	// Hosts are the DNS names and IP addresses that it may serve under.
	Hosts  []string
	Usages []x509.ExtKeyUsage
}

func (l Leaf) template() *x509.Certificate {
	t := &x509.Certificate{
		Subject:     pkix.Name{CommonName: l.CommonName, Organization: l.Organization},
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: l.Usages,
	}
	for _, host := range slices.Compact(slices.Sorted(slices.Values(l.Hosts))) {
		if ip := net.ParseIP(host); ip != nil {
			t.IPAddresses = append(t.IPAddresses, ip)
		} else {
			t.DNSNames = append(t.DNSNames, host)
		}
	}
	return t
}

// Issue makes a new key and its certificate.
func (a Authority) Issue(l Leaf, now time.Time) (Pair, error) {
	key, keyPEM, err := newECKey()
	if err != nil {
		return Pair{}, err
	}
	cert, err := a.sign(l, key.Public(), now)
	return Pair{Cert: cert, Key: keyPEM}, err
}

// sign returns the certificate in PEM, followed by its chain.
func (a Authority) sign(l Leaf, key crypto.PublicKey, now time.Time) (string, error) {
	if err := CheckClock(now); err != nil {
		return "", err
	}
	t := l.template()
	t.NotBefore, t.NotAfter = now.Add(-Backdate), now.Add(leafLifetime)
	if end := a.Certificate().NotAfter; t.NotAfter.After(end) {
		t.NotAfter = end
	}
	der, err := x509.CreateCertificate(rand.Reader, t, a.Certificate(), key, a.key)
	if err != nil {
		return "", fmt.Errorf("issuing %s: %w", l.Name, err)
	}
	chain := append([]*x509.Certificate{{Raw: der}}, slices.DeleteFunc(slices.Clone(a.chain), isSelfSigned)...)
	return string(encodeCerts(chain...)), nil
}

// TLS returns the pair as crypto/tls takes it.
func (p Pair) TLS() (tls.Certificate, error) { return tls.X509KeyPair([]byte(p.Cert), []byte(p.Key)) }

// Load reads a leaf from disk.
func (f Files) Load(n LeafName) (tls.Certificate, error) {
	return tls.LoadX509KeyPair(f.Cert(n), f.Key(n))
}

// EnsureLeaves issues each leaf that is missing, damaged, near its end or made for other names.
func (f Files) EnsureLeaves(all Authorities, leaves []Leaf, now time.Time) error {
	for _, l := range leaves {
		issuer := all[l.Issuer]
		if have, err := f.Load(l.Name); err == nil && l.isMetBy(have.Leaf, issuer, now) {
			continue
		}
		pair, err := issuer.Issue(l, now)
		if err != nil {
			return err
		}
		// A crash between these leaves a pair that does not load, and so is issued again.
		if err := datadir.WriteFile(f.Key(l.Name), []byte(pair.Key), 0o600); err != nil {
			return err
		}
		if err := datadir.WriteFile(f.Cert(l.Name), []byte(pair.Cert), 0o600); err != nil {
			return err
		}
	}
	return nil
}

func (l Leaf) isMetBy(c *x509.Certificate, issuer Authority, now time.Time) bool {
	want := l.template()
	return c.CheckSignatureFrom(issuer.Certificate()) == nil &&
		now.After(c.NotBefore) && now.Add(RenewBefore).Before(c.NotAfter) &&
		c.Subject.CommonName == l.CommonName &&
		slices.Equal(c.Subject.Organization, l.Organization) &&
		slices.Equal(c.ExtKeyUsage, l.Usages) &&
		slices.Equal(c.DNSNames, want.DNSNames) &&
		slices.EqualFunc(c.IPAddresses, want.IPAddresses, net.IP.Equal)
}
