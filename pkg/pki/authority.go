// Package pki owns the cluster's authorities, the certificates that each server issues itself
// from them, and kubeconfigs.
package pki

import (
	"bytes"
	"crypto"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"fmt"
	"time"

	certutil "k8s.io/client-go/util/cert"

	"skerry/pkg/textfile"
)

const (
	// Backdate is how long before its issue a certificate becomes valid, so that servers whose
	// clocks differ accept each other.
	Backdate          = 2 * time.Hour
	authorityLifetime = 10 * 365 * 24 * time.Hour
)

// Pair is a certificate and its key, in PEM. An intermediate's certificate is followed by its chain.
type Pair struct {
	Cert string `json:"cert"`
	Key  string `json:"key"`
}

// Authority is a parsed Pair that can sign.
type Authority struct {
	chain []*x509.Certificate
	key   crypto.Signer
}

// NewAuthority makes a self-signed authority.
func NewAuthority(name AuthorityName, now time.Time) (Pair, error) {
	key, keyPEM, err := newECKey()
	if err != nil {
		return Pair{}, err
	}
	template := &x509.Certificate{
		Subject:               pkix.Name{CommonName: fmt.Sprintf("skerry-%s@%d", name.flat(), now.Unix())},
		NotBefore:             now.Add(-Backdate),
		NotAfter:              now.Add(authorityLifetime),
		KeyUsage:              x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
		BasicConstraintsValid: true,
		IsCA:                  true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return Pair{}, err
	}
	return Pair{Cert: string(encodeCerts(&x509.Certificate{Raw: der})), Key: keyPEM}, nil
}

// ParseAuthority checks that the pair is an authority with its own key.
func ParseAuthority(p Pair) (Authority, error) {
	chain, err := ParseCerts([]byte(p.Cert))
	if err != nil {
		return Authority{}, err
	}
	key, err := ParseKey([]byte(p.Key))
	if err != nil {
		return Authority{}, err
	}
	cert := chain[0]
	switch {
	case !samePublicKey(key.Public(), cert.PublicKey):
		return Authority{}, errors.New("the key does not belong to the first certificate in the file; put the authority first and its chain after it")
	case !cert.IsCA || cert.KeyUsage != 0 && cert.KeyUsage&x509.KeyUsageCertSign == 0:
		return Authority{}, errors.New("the certificate may not sign others; it needs CA:TRUE and the keyCertSign usage")
	}
	return Authority{chain: chain, key: key}, nil
}

// Certificate returns the authority's own certificate.
func (a Authority) Certificate() *x509.Certificate { return a.chain[0] }

// Pool trusts this authority alone. Trusting an intermediate's root would admit its siblings too.
func (a Authority) Pool() *x509.CertPool { return PoolOf(a.chain[0]) }

// ChainPEM returns the authority and its chain, for clients that insist on a self-signed root.
func (a Authority) ChainPEM() []byte { return encodeCerts(a.chain...) }

// PoolOf returns a pool of one certificate.
func PoolOf(cert *x509.Certificate) *x509.CertPool {
	pool := x509.NewCertPool()
	pool.AddCert(cert)
	return pool
}

// ParseCerts returns the certificates in a PEM file, of which there is at least one.
func ParseCerts(data []byte) ([]*x509.Certificate, error) {
	text, err := textfile.Decode(data)
	if err != nil {
		return nil, errNoCertificate
	}
	certs, err := certutil.ParseCertsPEM(text)
	if err != nil {
		return nil, errNoCertificate
	}
	return certs, nil
}

var errNoCertificate = errors.New("it holds no certificate in PEM form")

func encodeCerts(certs ...*x509.Certificate) []byte {
	out, _ := certutil.EncodeCertificates(certs...) // writing to memory cannot fail
	return out
}

func isSelfSigned(c *x509.Certificate) bool { return bytes.Equal(c.RawIssuer, c.RawSubject) }
