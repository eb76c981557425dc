package bootstrap

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"fmt"
	"time"

	"skerry/pkg/config"
	"skerry/pkg/datadir"
	"skerry/pkg/pki"
	"skerry/pkg/token"
)

const encryptionKeySize = 32

// Bundle is everything that a server needs to be one of this cluster's.
type Bundle struct {
	// ClusterID is skerry's own. Unlike etcd's it survives a restore.
	ClusterID string    `json:"clusterID"`
	Founded   time.Time `json:"founded"`
	Roots     pki.Roots `json:"roots"`
	// EncryptionKeys all decrypt Secrets, and the first encrypts them.
	EncryptionKeys []EncryptionKey    `json:"encryptionKeys"`
	AgentPassword  string             `json:"agentPassword"`
	Settings       config.ClusterWide `json:"settings"`
}

// EncryptionKey is a key for Kubernetes' secretbox provider.
type EncryptionKey struct {
	Name   string `json:"name"`
	Secret []byte `json:"secret"`
}

// FormatVersion implements datadir.Record.
func (Bundle) FormatVersion() int { return 1 }

// NewBundle returns the bundle of a new cluster. An empty agent password is replaced by a random one.
func NewBundle(roots pki.Roots, settings config.ClusterWide, agentPassword string, now time.Time) Bundle {
	if agentPassword == "" {
		agentPassword = token.NewPassword()
	}
	return Bundle{
		ClusterID:      hex.EncodeToString(random(16)),
		Founded:        now.UTC().Truncate(time.Second),
		Roots:          roots,
		EncryptionKeys: []EncryptionKey{{Name: "key-" + hex.EncodeToString(random(4)), Secret: random(encryptionKeySize)}},
		AgentPassword:  agentPassword,
		Settings:       settings,
	}
}

func random(n int) []byte {
	b := make([]byte, n)
	_, _ = rand.Read(b) // never fails
	return b
}

// ParseBundle reads a bundle and checks that a server could run on it.
func ParseBundle(data []byte) (Bundle, error) {
	b, err := datadir.Decode[Bundle](data)
	if err == nil {
		err = b.check()
	}
	if err != nil {
		return Bundle{}, fmt.Errorf("cannot read the cluster's bundle: %w", err)
	}
	return b, nil
}

func (b Bundle) check() error {
	s := b.Settings
	if b.ClusterID == "" || b.AgentPassword == "" || len(b.EncryptionKeys) == 0 ||
		!s.ClusterCIDR.IsValid() || !s.ServiceCIDR.IsValid() || s.ClusterDomain == "" || s.NodePortRange == "" {
		return errors.New("it is incomplete")
	}
	for _, key := range b.EncryptionKeys {
		if key.Name == "" || len(key.Secret) != encryptionKeySize {
			return errors.New("one of its encryption keys is damaged")
		}
	}
	_, err := b.Roots.Parse()
	return err
}

// CACerts is what /cacerts serves, and what a full token holds the hash of.
func (b Bundle) CACerts() []byte { return []byte(b.Roots.ServerCA.Cert) }
