package pki

import (
	"fmt"
	"strings"
)

// AuthorityName is an authority's file name under server/tls, less its extension.
type AuthorityName string

// The cluster's authorities.
const (
	ServerCA        AuthorityName = "server-ca"
	ClientCA        AuthorityName = "client-ca"
	RequestHeaderCA AuthorityName = "request-header-ca"
	EtcdServerCA    AuthorityName = "etcd/server-ca"
	EtcdPeerCA      AuthorityName = "etcd/peer-ca"
)

func (n AuthorityName) flat() string { return strings.ReplaceAll(string(n), "/", "-") }

// Roots is the key material that all servers of a cluster share.
type Roots struct {
	ServerCA          Pair   `json:"serverCA"`
	ClientCA          Pair   `json:"clientCA"`
	RequestHeaderCA   Pair   `json:"requestHeaderCA"`
	EtcdServerCA      Pair   `json:"etcdServerCA"`
	EtcdPeerCA        Pair   `json:"etcdPeerCA"`
	ServiceAccountKey string `json:"serviceAccountKey"`
	EtcdJWTKey        string `json:"etcdJWTKey"`
}

type namedPair struct {
	name AuthorityName
	pair *Pair
}

func (r *Roots) pairs() []namedPair {
	return []namedPair{
		{ServerCA, &r.ServerCA},
		{ClientCA, &r.ClientCA},
		{RequestHeaderCA, &r.RequestHeaderCA},
		{EtcdServerCA, &r.EtcdServerCA},
		{EtcdPeerCA, &r.EtcdPeerCA},
	}
}

// Authorities is Roots, parsed.
type Authorities map[AuthorityName]Authority

// Parse checks every authority and key.
func (r Roots) Parse() (Authorities, error) {
	all := Authorities{}
	for _, p := range r.pairs() {
		// The server authority's file is served to anyone, as it is.
		if strings.Contains(p.pair.Cert, "PRIVATE KEY") {
			return nil, fmt.Errorf("%[1]s.crt holds a private key, and certificates are public; keep the key in %[1]s.key alone", p.name)
		}
		a, err := ParseAuthority(*p.pair)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", p.name, err)
		}
		for other, b := range all {
			// Kubernetes allows one authority for its servers and clients. Any other sharing
			// would let one kind of certificate pass for a more powerful kind.
			if samePublicKey(a.key.Public(), b.key.Public()) && (other != ServerCA || p.name != ClientCA) {
				return nil, fmt.Errorf("%s shares its key with %s; give each its own authority", p.name, other)
			}
		}
		all[p.name] = a
	}
	if _, err := ParseKey([]byte(r.ServiceAccountKey)); err != nil {
		return nil, fmt.Errorf("%s: %w", serviceKeyFile, err)
	}
	if _, err := ParseKey([]byte(r.EtcdJWTKey)); err != nil {
		return nil, fmt.Errorf("%s: %w", etcdJWTKeyFile, err)
	}
	return all, nil
}
