package bootstrap

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"skerry/pkg/datadir"
	"skerry/pkg/pki"
	"skerry/pkg/token"
)

// Secrets is the bundle in the clear, with the keys that seal it. Each server keeps a copy, so that
// a start needs neither quorum nor scrypt, and hands it to a joiner.
type Secrets struct {
	Bundle         Bundle  `json:"bundle"`
	Password       string  `json:"password"`
	Keyring        Keyring `json:"keyring"`
	WrappedKeyring []byte  `json:"wrappedKeyring"`
}

// FormatVersion implements datadir.Record. It rises whenever the bundle's does.
func (Secrets) FormatVersion() int { return 1 }

// Sealed is the secrets as etcd, and so every snapshot, holds them.
type Sealed struct{ Keyring, Bundle []byte }

// NewSecrets protects a new bundle with a password.
func NewSecrets(b Bundle, password string) (Secrets, error) {
	ring, err := NewKeyring()
	if err != nil {
		return Secrets{}, err
	}
	wrapped, err := ring.Wrap(password)
	return Secrets{Bundle: b, Password: password, Keyring: ring, WrappedKeyring: wrapped}, err
}

// ParseSecrets reads secrets in their stored form, and checks that they are whole.
func ParseSecrets(data []byte) (Secrets, error) {
	s, err := datadir.Decode[Secrets](data)
	if err != nil {
		return Secrets{}, err
	}
	if s.Password == "" || len(s.WrappedKeyring) == 0 {
		return Secrets{}, errors.New("it is incomplete")
	}
	if _, err := s.Keyring.identities(); err != nil {
		return Secrets{}, err
	}
	if err := s.Bundle.check(); err != nil {
		return Secrets{}, err
	}
	return s, nil
}

func readSecrets(dir datadir.Dir) (*Secrets, error) {
	data, err := os.ReadFile(dir.Secrets())
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	s, err := ParseSecrets(data)
	if datadir.IsNewerFormat(err) {
		return nil, fmt.Errorf("cannot read %s: %w", dir.Secrets(), err)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read %s: %w; move it away, and the next start rebuilds it from etcd and the token", dir.Secrets(), err)
	}
	return &s, nil
}

// Seal encrypts the bundle.
func (s Secrets) Seal() (Sealed, error) {
	plain, err := datadir.Encode(s.Bundle)
	if err != nil {
		return Sealed{}, err
	}
	bundle, err := s.Keyring.Encrypt(plain)
	return Sealed{Keyring: s.WrappedKeyring, Bundle: bundle}, err
}

// ErrOtherCluster means that a full token names another authority than the cluster's.
var ErrOtherCluster = errors.New("the token belongs to another cluster")

// Open decrypts the secrets with the cluster's token.
func (s Sealed) Open(t token.Token) (Secrets, error) {
	ring, err := UnwrapKeyring(s.Keyring, t.Password)
	if err != nil {
		return Secrets{}, err
	}
	bundle, err := s.OpenBundle(ring)
	if err != nil {
		return Secrets{}, err
	}
	if !t.Fits(bundle.CACerts()) {
		return Secrets{}, ErrOtherCluster
	}
	return Secrets{Bundle: bundle, Password: t.Password, Keyring: ring, WrappedKeyring: s.Keyring}, nil
}

// OpenBundle decrypts the bundle with a ring that is already open.
func (s Sealed) OpenBundle(ring Keyring) (Bundle, error) {
	plain, err := ring.Decrypt(s.Bundle)
	if err != nil {
		return Bundle{}, fmt.Errorf("the keyring does not open the cluster's bundle: %w", err)
	}
	return ParseBundle(plain)
}

// SealedIn picks the sealed secrets out of skerry's keys, and reports whether they were there.
func SealedIn(keys map[string][]byte) (Sealed, bool) {
	s := Sealed{Keyring: keys[KeyringKey], Bundle: keys[BundleKey]}
	return s, len(s.Keyring) > 0 && len(s.Bundle) > 0
}

// Token returns the cluster's full server token.
func (s Secrets) Token() token.Token { return token.Full(s.Bundle.CACerts(), token.Server, s.Password) }

// Accepts reports whether t is this cluster's server token, in either form.
func (s Secrets) Accepts(t token.Token) bool {
	return t.Fits(s.Bundle.CACerts()) && token.SamePassword(t.Password, s.Password)
}

// Install writes the secrets, and the files that follow from them, into the data directory.
// It refuses, before it writes anything, if an authority there is not the cluster's.
func (s Secrets) Install(dir datadir.Dir) error {
	files := pki.Files{Dir: dir}
	if err := files.CheckAgainst(s.Bundle.Roots); err != nil {
		return err
	}
	if err := datadir.WriteRecord(dir.Secrets(), s); err != nil {
		return err
	}
	if err := files.Install(s.Bundle.Roots); err != nil {
		return err
	}
	for path, t := range map[string]token.Token{
		dir.Token():      s.Token(),
		dir.NodeToken():  s.Token(),
		dir.AgentToken(): token.Full(s.Bundle.CACerts(), token.Agent, s.Bundle.AgentPassword),
	} {
		if err := datadir.WriteFile(path, []byte(t.Reveal()+"\n"), 0o600); err != nil {
			return err
		}
	}
	// A user who brought an authority has made this directory, with whatever mode.
	return datadir.SetMode(filepath.Dir(dir.Token()), 0o700)
}
